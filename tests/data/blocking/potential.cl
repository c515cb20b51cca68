// The potential at each point of a plane, from a list of charges. It has no barrier.
typedef struct { float x, y, z, charge; } Atom;

kernel void k(global const Atom *atoms, int count, global float *grid, int width, int height)
{
    const int col = get_global_id(0), row = get_global_id(1);
    if (col < width && row < height) {
        float energy = 0.0f;
        for (global const Atom *atom = atoms; atom < atoms + count; atom++) {
            float dx = col * 0.01f - atom->x;
            float dy = row * 0.01f - atom->y;
            energy += atom->charge * rsqrt(dx * dx + dy * dy + atom->z * atom->z);
        }
        grid[row * width + col] += energy;
    }
}
