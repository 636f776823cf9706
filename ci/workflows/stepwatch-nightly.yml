<% import "steps.jinja" as shared with context %>
# Shards measure what is new. One job then merges, confirms, bisects, publishes and notifies.
name: stepwatch nightly

on:
  schedule:
    - cron: "23 3 * * *"
  workflow_dispatch:

permissions: {}

concurrency:
  group: stepwatch-nightly

env:
  STEPWATCH_SOURCE: << source | yaml >>
  STEPWATCH_RESULTS_BRANCH: stepwatch-results
  # A hosted runner's own name changes with every job, and would start new series each time.
  MACHINE: github-cpu

jobs:
  measure:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2]
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
          persist-credentials: false
<< shared.install() >>
<< shared.restore_environments() >>
      - name: Measure
        env:
          SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
<< shared.git_access() >>
        timeout-minutes: 75
        run: stepwatch nightly --shard "$SHARD" --budget 1h --machine "$MACHINE"<< where >>
      - name: Pack what was measured
        if: ${{ !cancelled() }}
        run: stepwatch pack "$RUNNER_TEMP/shard"<< where >>
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: shard-${{ matrix.shard }}
          path: ${{ runner.temp }}/shard
          overwrite: true
          retention-days: 7
<< shared.save_environments() >>

  report:
    needs: measure
    # Also when a shard failed: this job measures what is missing.
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    permissions:
      contents: write # the results branch
      issues: write
    outputs:
      # A second attempt keeps the first one's artifact, and Pages refuses two of one name.
      site: github-pages-${{ github.run_attempt }}
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
          persist-credentials: false
<< shared.install() >>
<< shared.restore_environments() >>
      - uses: actions/download-artifact@v8
        id: shards
        continue-on-error: true
        with:
          pattern: shard-*
          path: ${{ runner.temp }}/shards
          merge-multiple: true
      - name: Merge the shards
        run: stepwatch merge "$RUNNER_TEMP/shards"<< where >>
      - name: Confirm, bisect, publish and notify
        if: ${{ !cancelled() && steps.shards.outcome != 'skipped' }}
        env:
<< shared.git_access() >>
          STEPWATCH_WEBHOOK_URL: ${{ secrets.STEPWATCH_WEBHOOK_URL }}
        run: stepwatch nightly --budget 1h --machine "$MACHINE" --out "$RUNNER_TEMP/site"<< where >>
      - uses: actions/upload-pages-artifact@v5
        if: ${{ !cancelled() }}
        with:
          name: github-pages-${{ github.run_attempt }}
          path: ${{ runner.temp }}/site
          retention-days: 7
<< shared.save_environments() >>

  deploy:
    needs: report
    # Only on request, since it replaces whatever this repository has on GitHub Pages.
    if: ${{ !cancelled() && needs.report.result == 'success' && vars.STEPWATCH_PAGES == 'true' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      id-token: write
      pages: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - uses: actions/deploy-pages@v5
        id: deployment
        with:
          artifact_name: ${{ needs.report.outputs.site }}
