<% import "steps.jinja" as shared with context %>
# Names the commit and the functions behind a change. Start it from the Actions tab.
name: stepwatch bisect

on:
  workflow_dispatch:
    inputs:
      target:
        description: GOOD..BAD, or an incident's id
        required: true
      bench:
        description: Benchmarks, as a regular expression
      project:
        description: A project that the config lists
<% if project %>
        default: << project | yaml >>
<% endif %>
      gpu:
        description: Use the GPU runner
        type: boolean

permissions: {}

concurrency:
  group: stepwatch-bisect-${{ inputs.target }}-${{ inputs.bench }}-${{ inputs.project }}-${{ inputs.gpu }}

env:
  STEPWATCH_SOURCE: << source | yaml >>
  STEPWATCH_RESULTS_BRANCH: stepwatch-results
  MACHINE: ${{ inputs.gpu && vars.STEPWATCH_GPU_RUNNER || 'github-cpu' }}

jobs:
  bisect:
    runs-on: ${{ inputs.gpu && vars.STEPWATCH_GPU_RUNNER || 'ubuntu-24.04' }}
    timeout-minutes: 90
    permissions:
      contents: write # the results branch
    steps:
      - name: Refuse a GPU that is not there
        if: inputs.gpu && vars.STEPWATCH_GPU_RUNNER == ''
        run: |
          echo "::error::Set the repository variable STEPWATCH_GPU_RUNNER to the runner's label."
          exit 2
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
          persist-credentials: false
          clean: false
<< shared.install() >>
<< shared.restore_environments("${{ !inputs.gpu }}") >>
      - name: Pull results
        id: pull
        env:
<< shared.git_access() >>
        run: stepwatch sync --pull-only<< where >>
      - name: Bisect
        # As variables, inputs stay text whatever they hold.
        env:
          TARGET: ${{ inputs.target }}
          BENCH: ${{ inputs.bench }}
          PROJECT: ${{ inputs.project }}
<< shared.git_access() >>
        run: >-
          stepwatch bisect --budget 1h --machine "$MACHINE" --profiles "$RUNNER_TEMP/profiles"<< config_flag >>
          ${BENCH:+"--bench=$BENCH"} ${PROJECT:+"--project=$PROJECT"} -- "$TARGET"
      - name: Push results
        if: ${{ !cancelled() && steps.pull.outcome == 'success' }}
        env:
<< shared.git_access() >>
        run: stepwatch sync<< where >>
      - uses: actions/upload-artifact@v7
        with:
          name: profiles
          path: ${{ runner.temp }}/profiles
          if-no-files-found: ignore
