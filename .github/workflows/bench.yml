name: Scaling bench

on:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:
    inputs:
      workers:
        description: Worker counts, separated by commas
        default: 1,2,4,8
      profile-seconds:
        description: Seconds of perf for each flamegraph
        default: "5"
  push:
    branches: [main]
    paths: &hot-path
      - .github/workflows/bench.yml
      - bench/**
      - client/lib/**
      - cmake/**
      - common/**
      - coordinator/**
      - proto/**
      - worker/**
  pull_request:
    paths: *hot-path

permissions:
  contents: read

concurrency:
  group: bench-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  sweep:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    container:
      image: debian:12
      # perf needs the privilege. --init reaps the servers that the bench's clusters detach.
      options: --privileged --init
    defaults:
      run:
        shell: bash
    env:
      WORKERS: ${{ inputs.workers || '1,2,4,8' }}
      PROFILE_SECONDS: ${{ inputs.profile-seconds || '2' }}
      QUICK: ${{ github.event_name == 'push' || github.event_name == 'pull_request' }}
    steps:
      - name: Install what the checkout needs
        run: apt-get update && apt-get install --yes --no-install-recommends ca-certificates git
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Build
        run: |
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
          bash -c '. deploy/common.sh && install_packages build run bench'
          cmake -S . -B build -G Ninja -DCMAKE_BUILD_TYPE=Release
          cmake --build build
      - name: Sweep
        run: |
          build/bin/keymill-bench sweep --out report --quick="$QUICK" --workers="$WORKERS" \
            --flamegraph --profile-seconds="$PROFILE_SECONDS" | tee -a "$GITHUB_STEP_SUMMARY"
      - name: Upload the report
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: report
          path: report
      - name: Upload the flamegraphs
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: flamegraphs
          path: report/flamegraphs
      - name: Upload the raw results
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: results
          path: report/results.*
