- id: fumehood-policy-check
  name: Check the Fumehood policy
  description: Fails on a mistake in policy.toml, a secret within the agent's reach, or a scan that cannot run.
  entry: fumehood policy check
  language: python
  pass_filenames: false
  always_run: true
  verbose: true # Lines that were passed over are listed even if it passes.

- id: fumehood-policy-diff
  name: Stop a Fumehood policy that grants more
  description: Fails if the commit widens the policy. Pass it on purpose with SKIP=fumehood-policy-diff.
  entry: fumehood policy diff HEAD
  language: python
  pass_filenames: false
  # A directory that becomes a link widens the policy without an edit to it.
  always_run: true
  verbose: true # Changed inputs of a `prepare` step are named even if it passes.
