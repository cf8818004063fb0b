# In order of preference.
headers:
  - current
  - stable
