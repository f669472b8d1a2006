"""The modules under PyTorch's tracers and transforms."""

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from twins import first_column, ones, step_on, with_head

import mshadow_kv as kv


def test_many_modules_share_their_compiled_code(device):
    torch.compiler.reset()
    ids = torch.tensor([1], device=device)
    for i in range(12):
        module = kv.DynamicEmbedding(2, device=device, initializer=kv.Initializer.constant(i))
        step_on(
            torch.compile(module, backend="aot_eager", fullgraph=True), kv.optim.SGD(module, 1), ids
        )
        assert first_column(module) == [i - 1]


def test_a_graph_from_make_fx_looks_the_rows_up(device):
    ids, rows = torch.tensor([7], device=device), torch.full((1, 2), 41.5, device=device)
    module = kv.DynamicEmbedding.from_pretrained(ids, rows)
    assert torch.equal(make_fx(module)(ids + 1)(ids), rows)


@pytest.mark.parametrize("kind", [kv.DynamicEmbedding, kv.DynamicEmbeddingBag])
def test_symbolic_trace_keeps_a_module_whole(device, kind):
    model = with_head(ones(device, kind))
    traced = torch.fx.symbolic_trace(model)
    step_on(traced, kv.optim.SGD(traced, 1), torch.tensor([[7]], device=device))
    assert first_column(model[0]) == [0]
    with pytest.raises(RuntimeError, match="only inside another module"):
        torch.fx.symbolic_trace(model[0])


def test_func_transforms_take_frozen_rows(device):
    module, ids = ones(device), torch.tensor([7], device=device)
    gradient = torch.func.grad(lambda weight: (module(ids + 0) * weight).sum())
    with pytest.raises(RuntimeError, match="freeze it"):
        gradient(module(ids).detach())
    module.requires_grad_(False)
    assert gradient(torch.zeros(2, device=device)).tolist() == [1, 1]
    with pytest.raises(RuntimeError, match="nor map it"):
        torch.vmap(module)(ids[None])


@pytest.mark.parametrize("strict", [False, True])
def test_export_is_refused(device, strict):
    model, ids = with_head(ones(device)).eval(), torch.tensor([7], device=device)
    with pytest.raises(RuntimeError, match="export cannot hold a dynamic embedding's rows"):
        torch.export.export(model, (ids,), strict=strict)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="this PyTorch has none")
def test_jit_trace_is_refused(device):
    with pytest.raises(RuntimeError, match="use torch.compile"):
        torch.jit.trace(ones(device), torch.tensor([7], device=device))


@pytest.mark.parametrize("combined", [False, True])
def test_a_whole_step_may_be_compiled(device, combined):
    torch.compiler.reset()
    models, ids = [with_head(ones(device)) for _ in range(2)], torch.tensor([7, 7], device=device)
    for model in models:
        optimizers = [kv.optim.Adagrad(model, 0.5), torch.optim.Adam(model.parameters(), 0.1)]
        optimizers = [kv.optim.Combined(*optimizers)] if combined else optimizers

        def step(model=model, optimizers=optimizers):
            model.zero_grad(set_to_none=False)
            model(ids).sum().backward()
            norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
            for optimizer in optimizers:
                optimizer.step()
            return norm.item()

        run = step if model is models[0] else torch.compile(step, backend="aot_eager")
        model.results = [run() for _ in range(3)], first_column(model[0])
    torch.testing.assert_close(models[1].results, models[0].results, rtol=1e-5, atol=1e-5)
