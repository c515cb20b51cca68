// Kernels in which a work-item takes the fields of a record. The buffer is named p.

// moved: global=64 local=32 p=64 n=60
typedef struct { float x, y, z, mass, vx, vy, vz, age; } Particle;
kernel void k(global Particle *p, int n)
{
    int i = get_global_id(0);
    if (i >= n) return;
    p[i].x += p[i].vx * p[i].mass;
    p[i].y += p[i].vy;
    p[i].z += p[i].vz;  // upwards
    p[i].age += 1;
}

// copied: global=64 local=32 p=64 out=64
typedef struct { int id; float price[7]; short flags[8]; } Order;
kernel void k(global const Order *p, global float *out)
{
    Order order = p[get_global_id(0)];
    out[get_global_id(0)] = order.flags[3] ? order.price[2] : order.price[6];
}

// cells: global=64 local=32 in=64 p=1400 staged=1
#define MARGIN 40
#define CELL(e) p[20 * i + (e)]
kernel void k(global const int *in, global int *p)
{
    p += MARGIN;
    int i = get_global_id(0), value = in[i];
    for (int e = 0; e < 17; e++)
        CELL(e) = value >> e;
    CELL(17) = 1;
    CELL(18) = 2;
}

// gathered: global=64 local=32 p=768 order=64 out=64 staged=1
kernel void k(global const int *p, global const uint *order, global int *out)
{
    global const int *m = p + 12 * (order[get_global_id(0)] % 64);
    int trace = 0;
    for (int r = 0; r < 3; r++)
        for (int c = 0; c < 4; c++)
            trace ^= m[4 * r + c] >> c;
    out[get_global_id(0)] = trace;
}
