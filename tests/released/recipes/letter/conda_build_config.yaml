tone:
  - formal
  - casual
