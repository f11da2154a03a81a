/* The kernel, as nvcc compiled it. The driver loads it from here, so nothing of CUDA's is linked.
 * ccache cannot see into .incbin, and declines to cache a file that has it. */
__asm__(".pushsection .rodata\n"
        ".balign 64\n"
        ".globl kernel_image\n"
        ".hidden kernel_image\n"
        "kernel_image:\n"
        ".incbin \"" KERNEL_IMAGE "\"\n"
        ".popsection\n");
