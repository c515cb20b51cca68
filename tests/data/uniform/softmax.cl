// One work-item for each logit; a row is a multiple of the group, or it is not.
kernel void k(global const float *logits, global float *out, int rows, int cols)
{
	int id = get_global_id(0);
	int row = id / cols;
	int j;
	float top, sum;
	if (id >= rows * cols) return;
	logits += row * cols;
	top = -INFINITY;
	for (j = 0; j < cols; j++)
		top = fmax(top, logits[j]);
	sum = 0.0f;
	for (j = 0; j < cols; j++)
		sum += exp(logits[j] - top);
	out[id] = exp(logits[id % cols] - top) / sum;
}
