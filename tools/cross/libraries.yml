# The C libraries that are taken ready-made for the other machine.
dependencies:
  - libjpeg-turbo=3
  - libpng=1.6
  - libtiff=4.7
  - libwebp-base=1.6
  - zlib=1.3
