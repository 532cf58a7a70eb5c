name: cufo test
description: Runs CUDA Fortran and OpenACC test programs on the GPUs of a cufo service

inputs:
  server:
    description: The service, such as https://HOST:PORT. Without one, the tests run here, which needs a whole `cufo`
  token:
    description: A token of that service, from a secret
  ca-cert:
    description: The file of the authority that signed the service's certificate, if it is a private one
  tests:
    description: Folders of tests, or single tests, one on each line
    default: tests
  options:
    description: Further words for `cufo test`, one on each line, such as -O2 or --with=src
  junit:
    description: Where the JUnit XML goes
    default: cufo-results/junit.xml
  sarif:
    description: Where the SARIF goes
    default: cufo-results/cufo.sarif
  report:
    description: Where the report goes, which can be a later run's baseline
    default: cufo-results/report.json
  baseline:
    description: An earlier report. A test fails if a kernel's registers, spills or time have grown since
  cufo:
    description: The executable to use. Without one, cargo builds the client from this action's own checkout

# Inputs reach the scripts only as variables, so that no text in them can become a command.
runs:
  using: composite
  steps:
    - name: Build the client
      if: inputs.cufo == ''
      shell: bash
      run: >-
        cargo install --locked --no-default-features --root "$RUNNER_TEMP/cufo" --path "$GITHUB_ACTION_PATH/../../../cli"
    - name: Run the tests
      shell: bash
      env:
        INPUT_SERVER: ${{ inputs.server }}
        INPUT_TOKEN: ${{ inputs.token }}
        INPUT_CA_CERT: ${{ inputs.ca-cert }}
        INPUT_TESTS: ${{ inputs.tests }}
        INPUT_OPTIONS: ${{ inputs.options }}
        INPUT_JUNIT: ${{ inputs.junit }}
        INPUT_SARIF: ${{ inputs.sarif }}
        INPUT_REPORT: ${{ inputs.report }}
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_CUFO: ${{ inputs.cufo }}
      # A cancelled workflow signals only a step's first process.
      run: exec bash "$GITHUB_ACTION_PATH/test.sh"
