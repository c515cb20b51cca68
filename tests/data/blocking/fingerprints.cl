/* Shared bits of each pair of fingerprints, above the diagonal. All variables are at the top. */
#define SIDE 16
#define WORDS 32

__kernel __attribute__((reqd_work_group_size(SIDE, SIDE, 1)))
void k(__global const uint *prints, __global ushort *common, const int n, const int words)
{
  __local uint rows[SIDE][WORDS + 1];
  __local uint cols[SIDE][WORDS + 1];
  int i, w, at, bits, row0, col0, lid;

  row0 = get_group_id(1) * SIDE;
  col0 = get_group_id(0) * SIDE;
  lid = get_local_id(1) * SIDE + get_local_id(0);
  if (col0 < row0) return;

  bits = 0;
  for (w = 0; w < words; w += WORDS) {
    for (i = lid; i < SIDE * WORDS; i += SIDE * SIDE) {
      at = row0 + i / WORDS;
      if (at < n) rows[i / WORDS][i % WORDS] = prints[at * words + w + i % WORDS];
      else rows[i / WORDS][i % WORDS] = 0;
      at = col0 + i / WORDS;
      if (at < n) cols[i / WORDS][i % WORDS] = prints[at * words + w + i % WORDS];
      else cols[i / WORDS][i % WORDS] = 0;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (i = 0; i < WORDS; i++)
      bits += popcount(rows[get_local_id(1)][i] & cols[get_local_id(0)][i]);
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  i = row0 + get_local_id(1);
  at = col0 + get_local_id(0);
  if (i < n && at < n) common[i * n + at] = bits;
}
