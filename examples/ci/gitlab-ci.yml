# SBX_IMAGE is an image built from sbx's Containerfile, with pnpm in it.
# Set it and SBX_POLICY_SHA256 (the digest of the reviewed sbx.yaml) as CI/CD variables of the project.
verification:
  image:
    name: $SBX_IMAGE
    entrypoint: [""] # the runner needs a shell
  variables:
    SBX_TASK: verification
    SBX_EVIDENCE_DIR: $CI_PROJECT_DIR/evidence
  script:
    - ': "${SBX_POLICY_SHA256:?set it to the digest of sbx.yaml}"'
    # This line is not confined. The flags keep it from running the merge request's code, or its pnpm.
    - pnpm install --frozen-lockfile --ignore-scripts --ignore-pnpmfile --config.manage-package-manager-versions=false
    - sbx run
  artifacts:
    when: always
    paths: [evidence]
    reports:
      junit: evidence/test-report.xml
