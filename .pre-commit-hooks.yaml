- id: sbx-check
  name: sbx check
  description: Validate sbx.yaml, and find the tests and configs that its tasks cannot see.
  entry: sbx-sandbox check
  args: [--strict]
  language: python
  pass_filenames: false
  # A new directory of tests needs the check as much as a change to the policy does.
  always_run: true
