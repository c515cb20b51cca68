// A recurrence that fills a table, and an iteration of unknown length.
kernel void k(global const float *coupons, global float *out, int n, int years, float rate)
{
    int i = get_global_id(0);
    if (i >= n) return;
    float yield = rate, change;
    do {
        change = (exp(yield) - 1 - rate) / exp(yield);
        yield -= change;
    } while (fabs(change) > 1e-6f);

    float discount = 1, price = 0;
    for (int t = 0; t < years; t++) {
        discount *= exp(-yield * sqrt(1.0f + t));
        price += discount * coupons[t * n + i];
    }
    out[i] = price;
}
