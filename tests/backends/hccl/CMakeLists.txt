add_conformance_test(hccl BACKEND hccl MEMORY npu STAND_INS)
