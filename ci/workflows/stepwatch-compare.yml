<% import "steps.jinja" as shared with context %>
# This runs a pull request's code. So it has no secrets, a token that only reads and is not kept,
# and a hosted runner. "stepwatch comment" posts the result.
name: stepwatch compare

on:
  pull_request:

permissions: {}

concurrency:
  group: stepwatch-compare-${{ github.event.pull_request.number }}
  cancel-in-progress: true

env:
  STEPWATCH_SOURCE: << source | yaml >>
  MACHINE: github-cpu

jobs:
  compare:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
          persist-credentials: false
<< shared.install() >>
<< shared.restore_environments() >>
      - name: Compare
<% if watched_branch %>
        # The project lies in another repository, so this tries the pull request's suite on it.
<% set revisions = (watched_branch ~ "~1") | shell ~ " " ~ watched_branch | shell %>
<% else %>
        # HEAD is the pull request merged into its base, and HEAD~1 is that base.
<% set revisions = "HEAD~1 HEAD --repo ." %>
<% endif %>
<% if tests %>
        # --tests also times a few ordinary tests that run the edited functions.
<% endif %>
        # Slower (1) and inconclusive (4) are answers, and pass. Take out the 1 to fail when slower.
        run: |
          stepwatch compare << revisions >> --budget 10m --explain --machine "$MACHINE"<< where >> \
<% for path in tests %>
            --tests << path | shell >> \
<% endfor %>
            --markdown "$RUNNER_TEMP/summary.md" --json > "$RUNNER_TEMP/report.json" || [[ $? == [14] ]]
      - name: Write the job summary
        id: summary
        if: ${{ !cancelled() }}
        run: cat "$RUNNER_TEMP/summary.md" >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() && steps.summary.outcome == 'success' }}
        with:
          name: stepwatch-comparison
          path: ${{ runner.temp }}/report.json
          overwrite: true
          retention-days: 7
