"""A decoder of baseline JPEGs that touches only the blocks under a crop.

Each Huffman symbol must be decoded before the next can be found, which leaves most of a CPU idle.
But a JPEG can be entered at a restart marker, or wherever its bit offset and DC predictors are
known. These entry points cut it into tiles, which are runs of MCUs in raster order. So:

1. `tables` turns the JPEG's tables into ones that are quick to look up.
2. `unstuffing` copies the coded data without its escapes, and notes the restart markers.
3. `entry_index` supplies entry points for a JPEG that has no markers.
4. `lanes` decodes several of the crop's tiles at once, in one thread.
5. `idct` turns the coefficients of eight blocks at a time into Y, Cb and Cr planes.
6. `upsampling` makes RGB of the planes, unless the resampler takes them as they are.

`baseline` runs these steps. At full size, the pixels equal those of libjpeg-turbo. The bytes are
untrusted: whatever is out of order makes the decoder give up, and Pillow then has the last word.
"""
