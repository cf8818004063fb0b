package:
  name: tiny
  version: 1.2

{% include 'about.j2' %}
