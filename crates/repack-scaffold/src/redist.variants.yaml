<% if majors %>
cuda_compiler_version:
<% for major in majors %>
  - "<< major >>"
<% endfor %>
<% endif %>
<% if has_tegra %>
arm_variant_type:  # [aarch64]
<% for variant in arm_variants %>
  - << variant >>  # [aarch64]
<% endfor %>
<% endif %>
