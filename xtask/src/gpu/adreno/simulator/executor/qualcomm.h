// What Qualcomm's compiler knows and clang does not. It is included before each program.
#pragma OPENCL EXTENSION cl_khr_fp16 : enable

// A "half" wave has 64 lanes and a "full" one 128. Intel's attribute puts that number in the IR.
#define cl_qcom_reqd_sub_group_size 1
#define qcom_reqd_sub_group_size(wave) intel_reqd_sub_group_size(__builtin_strcmp(wave, "half") ? 128 : 64)

// These only tune.
#define qcom_wave_pair_mode(mode)
#define qcom_max_concurrent_subgroups(count)

typedef float float32 __attribute__((ext_vector_type(32)));

// A subgroup fills its own part of a constant buffer, in units of eight halves, and then waits for that.
#define QCOM_CLK_CONST_LOAD_SYNC 0
unsigned qcom_get_physical_sub_group_id(void);
void qcom_sub_group_constant_load8(__constant void *to, __constant void *from, int to_offset, int from_offset, int count);
void qcom_sub_group_sync(int what);

// Only the whole subgroup can be a shuffle's width. A lane whose partner is beyond it gets `otherwise`.
#define cl_qcom_subgroup_shuffle 1
#define CLK_SUB_GROUP_SHUFFLE_WIDTH_WAVE_SIZE_QCOM 0
int sim_shuffle_xor(__private void *value, unsigned size, unsigned mask);
#define qcom_sub_group_shuffle_xor(value, mask, width, otherwise) ({                                   \
    __auto_type sim_value = (value);                                                                   \
    (void)(width);                                                                                     \
    sim_shuffle_xor(&sim_value, sizeof sim_value, mask) ? sim_value : (__typeof__(sim_value))(otherwise); \
})
