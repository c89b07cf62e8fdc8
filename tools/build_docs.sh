#!/usr/bin/env bash
# Build the site into _docs/ (or the folder given) from the notebooks' stored outputs, and check its links.
# The work is done in a temporary copy. No cell is run, and nothing is exported or installed.
set -euo pipefail
if ! command -v quarto >/dev/null; then
    echo "The site needs Quarto, and there is no 'quarto' on PATH. Install it from https://quarto.org." >&2
    exit 1
fi
root=$(cd "$(dirname "$0")/.." && pwd)
site=${1:-$root/_docs}
if [ -e "$site" ] && [ ! -d "$site/site_libs" ]; then
    echo "$site exists and is not an earlier build of the site, so it will not be replaced." >&2
    exit 1
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

python "$root/tools/stage_docs.py" "$work"
if ! (cd "$work/_proc" && quarto render --no-execute >"$work/log" 2>&1); then
    tail -n 40 "$work/log" >&2
    exit 1
fi
grep -i 'warn' "$work/log" >&2 || true
# Quarto adds jQuery and RequireJS from a CDN to any page with an HTML output. No output here uses them.
find "$work/_proc/_docs" -name '*.html' -exec perl -pi -e \
    's,<script[^>]*(/npm/(jquery|requirejs)\@|>define\(.jquery.).*?</script>,,g' {} +
rm -rf "$site"
mv "$work/_proc/_docs" "$site"
python "$root/tools/index_api.py" "$site"
python "$root/tools/check_links.py" "$site"
echo "The site is in $site. 'make serve' opens it, with its search working."
