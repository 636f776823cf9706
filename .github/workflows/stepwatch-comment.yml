# This may write to pull requests, so it runs none of their code and restores no cache.
# The report is only data: stepwatch checks it, and asks GitHub which pull request it belongs to.
name: stepwatch comment

on:
  workflow_run:
    workflows: [stepwatch compare]
    types: [completed]

permissions: {}

concurrency:
  group: stepwatch-comment-${{ github.event.workflow_run.head_repository.id }}-${{ github.event.workflow_run.head_branch }}

env:
  STEPWATCH_SOURCE: "."

jobs:
  comment:
    if: >-
      github.event.workflow_run.event == 'pull_request' &&
      contains(fromJSON('["success", "failure"]'), github.event.workflow_run.conclusion)
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      actions: read # the report
      contents: read
      pull-requests: write
    steps:
      - uses: actions/download-artifact@v8
        id: report
        continue-on-error: true # A comparison that could not measure leaves none.
        with:
          name: stepwatch-comparison
          path: ${{ runner.temp }}/untrusted
          run-id: ${{ github.event.workflow_run.id }}
          github-token: ${{ github.token }}
      - uses: actions/checkout@v6 # the default branch
        with:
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
      - name: Comment
        if: steps.report.outcome == 'success'
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: stepwatch comment "$RUNNER_TEMP/untrusted/report.json"
