muster:
  kind: none
  muster:
    image: example.com/muster:1
