name: kquota check
description: Say whether Kubernetes manifests fit their quotas, with annotations and a job summary
inputs:
  paths:
    description: Files and directories, one a line
    required: false
  flags:
    description: Further flags for `kquota check`, such as -n shop --fail-on stuck
    required: false
  repository:
    description: The repository that holds kquota's releases, if not this action's own
    required: false
runs:
  using: composite
  steps:
    - run: '"$GITHUB_ACTION_PATH/scripts/action"'
      shell: bash
      env:
        PATHS: ${{ inputs.paths }}
        FLAGS: ${{ inputs.flags }}
        REPOSITORY: ${{ inputs.repository || github.action_repository }}
