# The vendor's simulator of Xylo, in a folder that only tests read.
# It comes without Rockpool, whose `samna` fetches code from another host when it is imported.
export SPIKEPOD_TEST_XYLOSIM=$TOOLS/xylosim
[ -d "$SPIKEPOD_TEST_XYLOSIM/xylosim" ] ||
  CFLAGS="-O0 -g0" CXXFLAGS="-O0 -g0" .venv/bin/pip install --quiet --no-deps --target "$SPIKEPOD_TEST_XYLOSIM" xylosim==0.1.3
