"""What the manual calls each benchmark: the work, a colon, and its sizes."""

import re

WORKS = {
    "copy": "Copy",
    "multiply_add": "b * c + d",
    "bias_sigmoid": "Sigmoid of x plus a bias",
    "transpose": "Transpose",
    "sum0": "Column sums",
    "sum1": "Row sums",
    "softmax": "Softmax",
    "softmax_expression": "Softmax as an expression",
    "over_sum": "x over its row's sum",
    "over_broadcast_sum": "x over a broadcast sum",
    "rms_norm": "RMS norm",
    "layer_norm": "Layer norm",
    "layer_norm_backward": "Layer norm, backward",
    "logsumexp": "Log-sum-exp",
    "bias_dot": "Bias plus dot product",
    "bias_sum": "Bias plus row sum",
    "scan": "Running sum",
    "adam": "Adam's step",
    "dot": "Matrix product",
    "TopK": "Top k",
    "TopK_ascending": "Top k of ascending rows",
    "SortByKey": "Sort",
    "VectorizedSort": "Sort by segment ids",
    "SegmentedSort": "Segmented sort",
    "AddTakeGrad": "Gradient of a gather",
    "take": "Gather as an expression",
    "Gather": "Gather",
    "bags": "Bags",
    "bags_by_offsets": "Bags by offsets",
    "bags_backward": "Gradient of bags",
    "step": "Training step",
    "evicting_step": "Evicting step",
    "evicting_steps_in_a_loop": "Evicting steps, back to back",
    "growing_steps_in_a_loop": "Growing steps, back to back",
    "padded_step": "Step of padded bags",
    "Find": "Find",
    "Contains": "Contains",
    "Insert": "Insert",
    "Insert_after_churn": "Insert after churn",
    "Insert_evicting": "Insert and evict",
    "Insert_returning": "Insert, returning victims",
    "FindOrInsert": "Find or insert",
    "Accumulate": "Accumulate",
    "Erase": "Erase",
    "Export": "Export",
    "Find_half_on_host": "Find, half on the host",
    "create": "Create and reserve",
    "Init": "Fill a static table",
    "Query": "Query a static table",
    "ReduceByKey": "Sum by key",
    "ReductionMap": "Sum in a map",
    "Nearest": "Nearest 100",
    "Refresh": "During a refresh",
}
_GROUPS = ("cpu", "beside", "expr", "fused", "HashTable", "StaticTable")

# The sizes that follow a work, by the first pattern that fits "work/sizes".
_SIZES = (
    (r"TopK\w*/(\d+)x(\d+)/(\d+)", r"\3 of \1 x \2"),
    (r"SortByKey/(\d+)", r"\1 pairs"),
    (r"VectorizedSort/(\w+)/(\d+)", r"\1, segments of \2"),
    (r"SegmentedSort/offsets/power_law/(\w+)", r"\1, lengths by a power law"),
    (r"SegmentedSort/offsets/(\d+)/(\w+)", r"\2, segments of \1"),
    (r"SegmentedSort/rows/(\d+)/(\w+)", r"\2, matrix rows of \1"),
    (r"dot/(\d+)", r"\1 x \1"),
    (r"Nearest/(\d+)/(\w+)", r"\2 rows, batch of \1"),
    (r"Reduc\w+/(.+/)?(\d)_bytes/(\d+)", r"\1\2 bytes, \3 a key"),
    (r"\w+/(\w+/)?(zipf|uniform|equal)/(\d+)/(\d+)", r"\1\3 \2 ids, width \4"),
    (r"\w+/(\d+)/(\d+)", r"\1 keys, width \2"),
    (r"\w+/(\w+/)?(\d+)x(\d+)", r"\1\2 x \3"),
    (r"\w+/?(.*)", r"\1"),
)


def _count(digits: re.Match[str]) -> str:
    n = int(digits[0])
    return f"2^{n.bit_length() - 1}" if n >= 1 << 20 and n.bit_count() == 1 else f"{n:,}"


def label(name: str) -> str:
    parts = [part for part in name.split("/") if part not in _GROUPS]
    found = ((re.fullmatch(pattern, "/".join(parts)), form) for pattern, form in _SIZES)
    sizes = next(match.expand(form) for match, form in found if match)
    sizes = re.sub(r"\d{4,}", _count, sizes.replace("/", ", ").replace("_", " "))
    work = WORKS.get(parts[0], parts[0])
    return f"{work}: {sizes.replace('zipf', 'Zipf')}" if sizes else work
