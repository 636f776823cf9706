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
  STEPWATCH_SOURCE: "."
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
      - name: Measure
        env:
          SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
          # git gets the token from here, and not from a file that benchmarks could read.
          GITHUB_TOKEN: ${{ github.token }}
          GIT_CONFIG_COUNT: 1
          GIT_CONFIG_KEY_0: credential.${{ github.server_url }}.helper
          GIT_CONFIG_VALUE_0: '!printf "username=x-access-token\npassword=%s\n" "$GITHUB_TOKEN" #'
        timeout-minutes: 75
        run: stepwatch nightly --shard "$SHARD" --budget 1h --machine "$MACHINE"
      - name: Pack what was measured
        if: ${{ !cancelled() }}
        run: stepwatch pack "$RUNNER_TEMP/shard"
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: shard-${{ matrix.shard }}
          path: ${{ runner.temp }}/shard
          overwrite: true
          retention-days: 7
      - name: Save environments, if they changed
        if: ${{ !cancelled() && !endsWith(steps.environments.outputs.cache-matched-key, hashFiles('**/stepwatch/environments/*/lock.txt', '**/stepwatch/environments/*/pyvenv.cfg')) }}
        uses: actions/cache/save@v5
        with:
          path: |
            **/stepwatch/locks
            **/stepwatch/environments
          key: ${{ steps.environments.outputs.cache-primary-key }}-${{ github.run_id }}-${{ hashFiles('**/stepwatch/environments/*/lock.txt', '**/stepwatch/environments/*/pyvenv.cfg') }}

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
      - uses: actions/download-artifact@v8
        id: shards
        continue-on-error: true
        with:
          pattern: shard-*
          path: ${{ runner.temp }}/shards
          merge-multiple: true
      - name: Merge the shards
        run: stepwatch merge "$RUNNER_TEMP/shards"
      - name: Confirm, bisect, publish and notify
        if: ${{ !cancelled() && steps.shards.outcome != 'skipped' }}
        env:
          # git gets the token from here, and not from a file that benchmarks could read.
          GITHUB_TOKEN: ${{ github.token }}
          GIT_CONFIG_COUNT: 1
          GIT_CONFIG_KEY_0: credential.${{ github.server_url }}.helper
          GIT_CONFIG_VALUE_0: '!printf "username=x-access-token\npassword=%s\n" "$GITHUB_TOKEN" #'
          STEPWATCH_WEBHOOK_URL: ${{ secrets.STEPWATCH_WEBHOOK_URL }}
        run: stepwatch nightly --budget 1h --machine "$MACHINE" --out "$RUNNER_TEMP/site"
      - uses: actions/upload-pages-artifact@v5
        if: ${{ !cancelled() }}
        with:
          name: github-pages-${{ github.run_attempt }}
          path: ${{ runner.temp }}/site
          retention-days: 7
      - name: Save environments, if they changed
        if: ${{ !cancelled() && !endsWith(steps.environments.outputs.cache-matched-key, hashFiles('**/stepwatch/environments/*/lock.txt', '**/stepwatch/environments/*/pyvenv.cfg')) }}
        uses: actions/cache/save@v5
        with:
          path: |
            **/stepwatch/locks
            **/stepwatch/environments
          key: ${{ steps.environments.outputs.cache-primary-key }}-${{ github.run_id }}-${{ hashFiles('**/stepwatch/environments/*/lock.txt', '**/stepwatch/environments/*/pyvenv.cfg') }}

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
