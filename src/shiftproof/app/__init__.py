"""`shiftproof app`: a live page on the open field job."""
