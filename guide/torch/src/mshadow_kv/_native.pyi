from typing import Any

class Error(RuntimeError): ...

__version__: str
has_cuda: bool

def __getattr__(name: str) -> Any: ...
