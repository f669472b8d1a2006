import subprocess

import pytest
import torch

import mshadow_kv as kv


def test_ids_are_the_digests_of_b2sum():
    texts = ["", "a", "Z\u00fcrich", b"\xff\x00"]
    expected = []
    for text in texts:
        data = text if isinstance(text, bytes) else text.encode()
        digest = subprocess.check_output(["b2sum", "--length=64"], input=data)[:16]
        expected.append(int.from_bytes(bytes.fromhex(digest.decode()), "little", signed=True))
    assert kv.hash_ids(iter(texts)).tolist() == expected
    assert kv.hash_ids([]).dtype == torch.int64


@pytest.mark.parametrize("texts", ["one", [7], [None]])
def test_what_is_no_list_of_texts_is_refused(texts):
    with pytest.raises(TypeError, match="text"):
        kv.hash_ids(texts)
