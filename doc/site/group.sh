#!/usr/bin/env bash
# Doxygen's filter: puts the names of a header into the group of its folder, and adds no line.
group=$(basename "$(dirname "$1")")
[[ $group == mshadow_kv ]] && exec cat "$1"
sed -E -e '/namespace (mshadow::)?(detail|io|narrow)/b' \
  -e "s|^namespace .* \{$|& /** \\\\addtogroup ${group}_module */ /** @{ */|" \
  -e 's|^\}  // namespace .*|/** @} */ }|' "$1"
