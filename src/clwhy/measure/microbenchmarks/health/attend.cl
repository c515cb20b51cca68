/* The coverage check is put into this kernel: it sets one bit for each work-item that runs. */
#ifdef GROUP_X
__attribute__((reqd_work_group_size(GROUP_X, GROUP_Y, 1)))
#endif
kernel void attend(void)
{
}
