"""Opens checkpoints as the manual says, with the safetensors package and none of our code.

The arguments are further checkpoints to check.
"""

import sys
import unittest
import zlib
from pathlib import Path

from safetensors import safe_open
from safetensors.numpy import load_file

FIXTURE = Path(__file__).parents[1] / "released" / "0.1.0" / "tiny.safetensors"


class Checkpoints(unittest.TestCase):
    def test_the_tensors_are_the_table(self):
        path = FIXTURE
        tensors = load_file(path)
        rows = dict(zip(tensors["keys"].tolist(), tensors["values"].tolist(), strict=True))
        self.assertEqual(rows, {-1: [1, 2], 7: [3, 4]})
        self.assertEqual(tensors["waiting_keys"].tolist(), [9])

    def test_the_checksums_are_those_of_zlib(self):
        for path in [*FIXTURE.parent.glob("*.safetensors"), *sys.argv[1:]]:
            with safe_open(path, "numpy") as file:
                metadata = file.metadata()
            for name, tensor in load_file(path).items():
                self.assertEqual(zlib.crc32(tensor.tobytes()), int(metadata[f"crc32.{name}"], 16))
            checksum = int(metadata.pop("checksum"), 16)
            texts = "".join(f"{name}\0{text}\0" for name, text in sorted(metadata.items()))
            self.assertEqual(zlib.crc32(texts.encode()), checksum)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
