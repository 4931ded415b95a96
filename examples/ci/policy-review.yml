# Copy this file to .github/workflows/, and set the repository variable FUMEHOOD_SOURCE to
# Fumehood's git URL at a commit that you trust, as git+https://HOST/OWNER/fumehood@COMMIT.
name: Policy review

# No path filter: a new file or link can expose something without an edit to policy.toml.
on: pull_request

permissions:
  contents: read

jobs:
  review:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    defaults:
      run:
        shell: bash # Named, so that a failure before a pipe fails the step.
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2 # The merge commit, and the base that is its first parent.
          persist-credentials: false

      - name: Install Fumehood and the image that scans for secrets
        id: install
        env:
          SOURCE: ${{ vars.FUMEHOOD_SOURCE }}
        run: |
          pipx install "${SOURCE:?Set the repository variable FUMEHOOD_SOURCE}"
          fumehood setup --image fumehood-guest

      - name: Check the policy
        run: fumehood policy check

      - name: Fail if the pull request grants more
        if: ${{ !cancelled() && steps.install.outcome == 'success' }}
        run: fumehood policy diff --markdown 'HEAD^1' | tee --append "$GITHUB_STEP_SUMMARY"
