# A job to extend. Its image or runner must have `cufo`; CUFO_SERVER and CUFO_TOKEN are the project's CI/CD variables.
#
#   include:
#     - local: ci/cufo.gitlab-ci.yml
#   gpu-tests:
#     extends: .cufo-test
#     variables:
#       CUFO_TEST_OPTIONS: |
#         -O2
#         --with=src
#
# Settings reach the script only as variables, so that no text in them can become a command.
.cufo-test:
  stage: test
  # A newer pipeline may cancel this one, and so its jobs.
  interruptible: true
  variables:
    # Folders of tests, or single tests, one on each line.
    CUFO_TESTS: tests
    # Further words for `cufo test`, one on each line.
    CUFO_TEST_OPTIONS: ""
    # An earlier report.json. A test fails if a kernel's registers, spills or time have grown since.
    CUFO_TEST_BASELINE: ""
  script:
    - |
      (
        set -f
        IFS='
      '
        set -- --junit=cufo-results/junit.xml --sarif=cufo-results/cufo.sarif --report=cufo-results/report.json
        [ -z "$CUFO_TEST_BASELINE" ] || set -- "$@" "--baseline=$CUFO_TEST_BASELINE"
        for path in $CUFO_TESTS; do
          case $path in -*) path=./$path ;; esac
          set -- "$@" "$path"
        done
        exec cufo test "$@" $CUFO_TEST_OPTIONS
      )
  artifacts:
    when: always
    paths:
      - cufo-results/
    reports:
      junit: cufo-results/junit.xml
