#!/bin/sh
# Adds each complete folder events/day=YYYY-MM-DD to the model, oldest first, and stops at the first that fails.
# Days that the model holds are skipped, so this also catches up after an outage.
# After a rollback, run it once with --overwrite, to replace the replayed days' outputs.
#
# Once:       distenc fit history --config jobs/daily.toml --output train/day=history
# In crontab: 30 2 * * * cd /srv/flights && jobs/daily.sh
# Any arguments, such as --engine spark or --overwrite, go to each update.
set -eu

for folder in events/day=*; do
  [ -e "$folder/_SUCCESS" ] || break
  day=${folder#*=}
  distenc update "$folder" --config "$(dirname "$0")/daily.toml" --batch-id "$day" \
    --output "train/day=$day" --report "reports/$day.json" "$@"
done
