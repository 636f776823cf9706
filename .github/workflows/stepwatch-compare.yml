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
  STEPWATCH_SOURCE: "."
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
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install stepwatch
        run: |
          python -m venv --clear "$RUNNER_TEMP/tool"
          "$RUNNER_TEMP/tool/bin/pip" install --quiet "$STEPWATCH_SOURCE"
          mkdir -p "$RUNNER_TEMP/bin"
          ln -sf "$RUNNER_TEMP/tool/bin/stepwatch" "$RUNNER_TEMP/bin"
          echo "$RUNNER_TEMP/bin" >> "$GITHUB_PATH"
      - name: Restore environments
        id: environments
        uses: actions/cache/restore@v5
        with:
          path: |
            **/stepwatch/locks
            **/stepwatch/environments
          key: stepwatch-${{ hashFiles('**/asv.conf.json*') }}
          restore-keys: stepwatch-${{ hashFiles('**/asv.conf.json*') }}-
      - name: Compare
        # The project lies in another repository, so this tries the pull request's suite on it.
        # Slower (1) and inconclusive (4) are answers, and pass. Take out the 1 to fail when slower.
        run: |
          stepwatch compare 'master~1' master --budget 10m --explain --machine "$MACHINE" \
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
