from typing import Any

class Error(RuntimeError): ...

has_cuda: bool

def __getattr__(name: str) -> Any: ...
