# Save as .github/workflows/verify.yml. Replace OWNER/sbx@COMMIT with your copy of sbx, at a commit.
name: verify
on: pull_request
permissions:
  contents: read

jobs:
  verification:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          path: change
          persist-credentials: false
      # The policy comes from the target branch, so the pull request's sbx.yaml is never read.
      - uses: actions/checkout@v4
        with:
          path: trusted
          ref: ${{ github.event.pull_request.base.sha }}
          sparse-checkout: sbx.yaml
          sparse-checkout-cone-mode: false
          persist-credentials: false
      - run: npm install --global pnpm@10
      # This step is not confined. The flags keep it from running the pull request's code, or its pnpm.
      - run: pnpm install --frozen-lockfile --ignore-scripts --ignore-pnpmfile --config.manage-package-manager-versions=false
        working-directory: change
      - uses: OWNER/sbx@COMMIT
        with:
          task: verification
          working-directory: change
          policy: ${{ github.workspace }}/trusted/sbx.yaml
          evidence-dir: ${{ runner.temp }}/evidence
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: evidence
          path: ${{ runner.temp }}/evidence
