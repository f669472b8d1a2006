import copy
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from twins import contents, raw

import mshadow_kv as kv


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_behaves_as_a_dict(device, dtype):
    table = kv.HashTable(3, device=device, dtype=dtype, initializer=kv.Initializer.constant(2))
    plain, draw = {}, random.Random(1)
    for _ in range(80):
        keys = raw(torch.randint(30, (draw.randrange(4), 4), device=device))
        rows = torch.randint(3, (*keys.shape, 3), device=device).to(dtype)
        call = draw.choice(["insert", "assign", "accumulate", "find_or_insert", "erase"])
        getattr(table, call)(*((keys,) if call in ("find_or_insert", "erase") else (keys, rows)))
        for key, row in zip(keys.flatten().tolist(), rows.view(-1, 3), strict=True):
            if call == "insert" or (call == "assign" and key in plain):
                plain[key] = row
            elif call == "accumulate":
                plain[key] = plain.get(key, 0) + row
            elif call == "find_or_insert":
                plain.setdefault(key, torch.full_like(row, 2))
            elif call == "erase":
                plain.pop(key, None)
        every, default = raw(torch.arange(30, device=device)), rows.new_full((3,), -1)
        expected = torch.stack([plain.get(key, default) for key in every.tolist()])
        assert torch.equal(table.find(every, default), expected)
        assert table.contains(every).tolist() == [key in plain for key in every.tolist()]
        assert len(table) == len(plain)


def test_limits_eviction_and_admission(device):
    def held(table, *batches, **extras):
        for batch in batches:
            table.find_or_insert(torch.tensor(batch, device=device), **extras)
        return sorted(contents(table))

    def table(**options):
        return kv.HashTable(2, device=device, **options)

    assert held(table(max_size=2, eviction="lru"), [1, 1], [2], [3]) == [2, 3]
    assert held(table(max_size=2, eviction="lfu"), [1, 1], [2], [3]) == [1, 3]
    assert held(table(admit_after=3), [5, 5, 5, 9]) == [5]
    scored = table(max_size=2, eviction="custom")
    held(scored, [1, 2], scores=torch.tensor([9, 4], device=device))
    assert held(scored, [3]) == [1, 3]
    scored.expire(1)
    assert held(scored) == [3] and scored.stats().evicted == 1
    scored.clear()
    assert held(scored) == []
    with pytest.raises(kv.Error, match="full at 2 keys"):
        held(table(max_size=2), [1, 2, 3])
        kv.synchronize(device)


def test_mistakes_are_named(device):
    table, keys = kv.HashTable(2, device=device), torch.arange(3, device=device)
    with pytest.raises(TypeError, match="keys must be torch.int64"):
        table.find(keys.float())
    with pytest.raises(TypeError, match="keys must be a tensor"):
        table.erase([1])
    with pytest.raises(ValueError, match=r"values must have shape \[3, 2\]"):
        table.insert(keys, torch.zeros(2, 3, device=device))
    with pytest.raises(TypeError, match="dtype must be torch.float32 or"):
        kv.HashTable(2, device=device, dtype=torch.int8)
    with pytest.raises(TypeError, match="max_size cannot be 1.5"):
        kv.HashTable(2, device=device, max_size=1.5)
    with pytest.raises(ValueError, match="eviction must be"):
        kv.HashTable(2, device=device, eviction="fifo")
    with pytest.raises(ValueError, match="device must be the CPU or"):
        table.to("meta")
    with pytest.raises(TypeError, match="notes must map texts"):
        table.save("unwritten", {"epoch": 3})
    with pytest.raises(kv.Error, match="dim 0 is not within"):
        kv.HashTable(0, device=device)


def test_files_increments_and_copies(device, tmp_path):
    table, replica = (kv.HashTable(2, device=d, incremental=True) for d in (device, "cpu"))
    table.find_or_insert(torch.arange(100, device=device))
    table.save(tmp_path / "0", {"epoch": "1"})
    table.erase(torch.arange(50, device=device))
    table.save(tmp_path / "1", increment=True)
    assert replica.load(tmp_path / "0") == {"epoch": "1"}
    replica.load(tmp_path / "1")
    assert contents(replica) == contents(table) == contents(copy.deepcopy(table))

    (tmp_path / "cut").write_bytes((tmp_path / "0").read_bytes()[:-1])
    with pytest.raises(kv.Error, match="cut short"):
        replica.load(tmp_path / "cut")
    assert len(replica) == 50
    replica.load(tmp_path / "0", shard=(0, 2))
    assert 30 < len(replica) < 70
    replica.load(tmp_path / "0", shard=(1, 2), merge=True)
    assert len(replica) == 100


def test_an_increment_holds_the_rows_that_an_optimizer_moved(device, tmp_path):
    module = kv.DynamicEmbeddingBag(2, device=device, incremental=True)
    optimizer, replica = kv.optim.Adagrad(module, 1), kv.HashTable(2)
    module.table.find_or_insert(torch.arange(100, device=device))
    module(torch.tensor([[3, 5]], device=device)).sum().backward()
    module.table.save(tmp_path / "0")
    optimizer.step()
    module.table.save(tmp_path / "1", increment=True)
    replica.load(tmp_path / "0")
    before = contents(replica)
    replica.load(tmp_path / "1")
    assert contents(replica) == contents(module.table)
    assert [key for key, entry in contents(replica).items() if entry != before[key]] == [3, 5]


def test_threads_share_a_table(device):
    table = kv.HashTable(1, device=device)

    def count(worker):
        for n in range(1, 20):
            keys = torch.arange(n * 2000, device=device)
            table.accumulate(keys, torch.ones(len(keys), 1, device=device))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count, range(4)))
    assert table.find(torch.tensor([0, 37999], device=device)).flatten().tolist() == [76, 4]
