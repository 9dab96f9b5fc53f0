// Made by ./run kernels from copy_kernels.cu.
R"ptx(
.version 8.0
.target sm_50
.address_size 64
.global .align 4 .u32 _ZN7cudaipc9GatherJob10kMaxFramesE = 64;
.global .align 4 .u32 _ZN7cudaipc9GatherJob15kUnitsPerThreadE = 4;
.global .align 4 .u32 _ZN7cudaipc9GatherJob14kUnitsPerBlockE = 1024;
.global .align 4 .u32 _ZN7cudaipc13PackTensorJob11kDimensionsE = 9;
.global .align 8 .u64 _ZN46_INTERNAL_00000000_15_copy_kernels_cu_9f1aff922nv6target6detail9all_hostsE = 1;
.global .align 8 .u64 _ZN46_INTERNAL_00000000_15_copy_kernels_cu_9f1aff922nv6target6detail9sm_35_bitE = 2;
.global .align 8 .u64 _ZN46_INTERNAL_00000000_15_copy_kernels_cu_9f1aff922nv6target6detail9sm_37_bitE = 4;
.global .align 8 .u64 _ZN46_INTERNAL_00000000_15_copy_kernels_cu_9f1aff922nv6target6detail9sm_50_bitE = 8;
.global .align 8 .u64 _ZN46_INTERNAL_00000000_15_copy_kernels_cu_9f1aff922nv6target6detail9sm_52_bitE = 16;
.global .align 8 .u64 _ZN46_INTERNAL_00000000_15_copy_kernels_cu_9f1aff922nv6target6detail9sm_53_bitE = 32;
.global .align 8 .u64 _ZN46_INTERNAL_00000000_15_copy_kernels_cu_9f1aff922nv6target6detail9sm_60_bitE = 64;
.global .align 8 .u64 _ZN46_INTERNAL_00000000_15_copy_kernels_cu_9f1aff922nv6target6detail9sm_61_bitE = 128;
.global .align 8 .u64 _ZN46_INTERNAL_00000000_15_copy_kernels_cu_9f1aff922nv6target6detail9sm_62_bitE = 256;
.global .align 8 .u64 _ZN46_INTERNAL_00000000_15_copy_kernels_cu_9f1aff922nv6target6detail9sm_70_bitE = 512;
.global .align 8 .u64 _ZN46_INTERNAL_00000000_15_copy_kernels_cu_9f1aff922nv6target6detail9sm_72_bitE = 1024;
.global .align 8 .u64 _ZN46_INTERNAL_00000000_15_copy_kernels_cu_9f1aff922nv6target6detail9sm_75_bitE = 2048;
.global .align 8 .u64 _ZN46_INTERNAL_00000000_15_copy_kernels_cu_9f1aff922nv6target6detail9sm_80_bitE = 4096;
.global .align 8 .u64 _ZN46_INTERNAL_00000000_15_copy_kernels_cu_9f1aff922nv6target6detail9sm_86_bitE = 8192;
.global .align 8 .u64 _ZN46_INTERNAL_00000000_15_copy_kernels_cu_9f1aff922nv6target6detail9sm_87_bitE = 16384;
.global .align 8 .u64 _ZN46_INTERNAL_00000000_15_copy_kernels_cu_9f1aff922nv6target6detail9sm_89_bitE = 32768;
.global .align 8 .u64 _ZN46_INTERNAL_00000000_15_copy_kernels_cu_9f1aff922nv6target6detail9sm_90_bitE = 65536;
.global .align 8 .u64 _ZN46_INTERNAL_00000000_15_copy_kernels_cu_9f1aff922nv6target6detail11all_devicesE = 131070;
.global .align 8 .b8 _ZN46_INTERNAL_00000000_15_copy_kernels_cu_9f1aff922nv6target7is_hostE[8] = {1, 0, 0, 0, 0, 0, 0, 0};
.global .align 8 .b8 _ZN46_INTERNAL_00000000_15_copy_kernels_cu_9f1aff922nv6target9is_deviceE[8] = {254, 255, 1, 0, 0, 0, 0, 0};
.global .align 8 .b8 _ZN46_INTERNAL_00000000_15_copy_kernels_cu_9f1aff922nv6target10any_targetE[8] = {255, 255, 1, 0, 0, 0, 0, 0};
.global .align 8 .b8 _ZN46_INTERNAL_00000000_15_copy_kernels_cu_9f1aff922nv6target9no_targetE[8];
.global .align 8 .u64 _ZN46_INTERNAL_00000000_15_copy_kernels_cu_9f1aff922nv6target5sm_35E = 35;
.global .align 8 .u64 _ZN46_INTERNAL_00000000_15_copy_kernels_cu_9f1aff922nv6target5sm_37E = 37;
.global .align 8 .u64 _ZN46_INTERNAL_00000000_15_copy_kernels_cu_9f1aff922nv6target5sm_50E = 50;
.global .align 8 .u64 _ZN46_INTERNAL_00000000_15_copy_kernels_cu_9f1aff922nv6target5sm_52E = 52;
.global .align 8 .u64 _ZN46_INTERNAL_00000000_15_copy_kernels_cu_9f1aff922nv6target5sm_53E = 53;
.global .align 8 .u64 _ZN46_INTERNAL_00000000_15_copy_kernels_cu_9f1aff922nv6target5sm_60E = 60;
.global .align 8 .u64 _ZN46_INTERNAL_00000000_15_copy_kernels_cu_9f1aff922nv6target5sm_61E = 61;
.global .align 8 .u64 _ZN46_INTERNAL_00000000_15_copy_kernels_cu_9f1aff922nv6target5sm_62E = 62;
.global .align 8 .u64 _ZN46_INTERNAL_00000000_15_copy_kernels_cu_9f1aff922nv6target5sm_70E = 70;
.global .align 8 .u64 _ZN46_INTERNAL_00000000_15_copy_kernels_cu_9f1aff922nv6target5sm_72E = 72;
.global .align 8 .u64 _ZN46_INTERNAL_00000000_15_copy_kernels_cu_9f1aff922nv6target5sm_75E = 75;
.global .align 8 .u64 _ZN46_INTERNAL_00000000_15_copy_kernels_cu_9f1aff922nv6target5sm_80E = 80;
.global .align 8 .u64 _ZN46_INTERNAL_00000000_15_copy_kernels_cu_9f1aff922nv6target5sm_86E = 86;
.global .align 8 .u64 _ZN46_INTERNAL_00000000_15_copy_kernels_cu_9f1aff922nv6target5sm_87E = 87;
.global .align 8 .u64 _ZN46_INTERNAL_00000000_15_copy_kernels_cu_9f1aff922nv6target5sm_89E = 89;
.global .align 8 .u64 _ZN46_INTERNAL_00000000_15_copy_kernels_cu_9f1aff922nv6target5sm_90E = 90;
.global .align 4 .u32 _ZN7cudaipc16kThreadsPerBlockE = 256;
.visible .entry cudaipc_gather_16(
.param .align 8 .b8 cudaipc_gather_16_param_0[784]
)
{
.reg .pred %p<9>;
.reg .b32 %r<109>;
.reg .b64 %rd<49>;
mov.b64 %rd8, cudaipc_gather_16_param_0;
mov.u64 %rd3, %rd8;
mov.u32 %r44, %ctaid.y;
cvt.u64.u32 %rd1, %r44;
mul.wide.u32 %rd9, %r44, 8;
add.s64 %rd10, %rd3, %rd9;
mul.wide.u32 %rd11, %r44, 4;
add.s64 %rd12, %rd3, %rd11;
ld.param.u32 %rd2, [%rd12+528];
ld.param.u64 %rd4, [cudaipc_gather_16_param_0];
ld.param.u32 %r1, [cudaipc_gather_16_param_0+12];
mov.u32 %r45, %ctaid.x;
shl.b32 %r46, %r45, 10;
mov.u32 %r47, %tid.x;
add.s32 %r2, %r46, %r47;
ld.param.v2.u32 {%r48, %r49}, [cudaipc_gather_16_param_0+8];
mov.u32 %r97, 0;
ld.param.u64 %rd5, [%rd10+16];
setp.ge.u32 %p1, %r2, %r49;
mov.u32 %r93, %r97;
mov.u32 %r94, %r97;
mov.u32 %r95, %r97;
mov.u32 %r96, %r97;
@%p1 bra $L__BB0_2;
div.u32 %r54, %r2, %r48;
mul.lo.s32 %r55, %r54, %r48;
sub.s32 %r56, %r2, %r55;
mul.wide.u32 %rd14, %r56, 16;
cvt.u64.u32 %rd15, %r54;
mul.lo.s64 %rd16, %rd15, %rd2;
add.s64 %rd17, %rd16, %rd5;
add.s64 %rd13, %rd17, %rd14;
ld.global.nc.v4.u32 {%r96,%r95,%r94,%r93}, [%rd13];
$L__BB0_2:
add.s32 %r13, %r2, 256;
setp.ge.u32 %p2, %r13, %r49;
mov.u32 %r98, %r97;
mov.u32 %r99, %r97;
mov.u32 %r100, %r97;
@%p2 bra $L__BB0_4;
div.u32 %r65, %r13, %r48;
mul.lo.s32 %r66, %r65, %r48;
sub.s32 %r67, %r13, %r66;
mul.wide.u32 %rd19, %r67, 16;
cvt.u64.u32 %rd20, %r65;
mul.lo.s64 %rd21, %rd20, %rd2;
add.s64 %rd22, %rd21, %rd5;
add.s64 %rd18, %rd22, %rd19;
ld.global.nc.v4.u32 {%r100,%r99,%r98,%r97}, [%rd18];
$L__BB0_4:
add.s32 %r22, %r2, 512;
setp.ge.u32 %p3, %r22, %r49;
mov.u32 %r105, 0;
mov.u32 %r101, %r105;
mov.u32 %r102, %r105;
mov.u32 %r103, %r105;
mov.u32 %r104, %r105;
@%p3 bra $L__BB0_6;
div.u32 %r76, %r22, %r48;
mul.lo.s32 %r77, %r76, %r48;
sub.s32 %r78, %r22, %r77;
mul.wide.u32 %rd24, %r78, 16;
cvt.u64.u32 %rd25, %r76;
mul.lo.s64 %rd26, %rd25, %rd2;
add.s64 %rd27, %rd26, %rd5;
add.s64 %rd23, %rd27, %rd24;
ld.global.nc.v4.u32 {%r104,%r103,%r102,%r101}, [%rd23];
$L__BB0_6:
add.s32 %r31, %r2, 768;
div.u32 %r83, %r31, %r48;
cvt.u64.u32 %rd28, %r83;
mul.lo.s64 %rd29, %rd28, %rd2;
add.s64 %rd6, %rd29, %rd5;
setp.ge.u32 %p4, %r31, %r49;
mov.u32 %r106, %r105;
mov.u32 %r107, %r105;
mov.u32 %r108, %r105;
@%p4 bra $L__BB0_8;
rem.u32 %r88, %r31, %r48;
mul.wide.u32 %rd31, %r88, 16;
add.s64 %rd30, %rd6, %rd31;
ld.global.nc.v4.u32 {%r108,%r107,%r106,%r105}, [%rd30];
$L__BB0_8:
cvt.u64.u32 %rd32, %r1;
mul.lo.s64 %rd7, %rd32, %rd1;
ld.param.u32 %r89, [%rd3+12];
setp.ge.u32 %p5, %r2, %r89;
@%p5 bra $L__BB0_10;
cvt.u64.u32 %rd33, %r2;
add.s64 %rd34, %rd7, %rd33;
shl.b64 %rd35, %rd34, 4;
add.s64 %rd36, %rd35, %rd4;
st.global.v4.u32 [%rd36], {%r96, %r95, %r94, %r93};
$L__BB0_10:
ld.param.u32 %r90, [%rd3+12];
setp.ge.u32 %p6, %r13, %r90;
@%p6 bra $L__BB0_12;
cvt.u64.u32 %rd37, %r13;
add.s64 %rd38, %rd7, %rd37;
shl.b64 %rd39, %rd38, 4;
add.s64 %rd40, %rd39, %rd4;
st.global.v4.u32 [%rd40], {%r100, %r99, %r98, %r97};
$L__BB0_12:
ld.param.u32 %r91, [%rd3+12];
setp.ge.u32 %p7, %r22, %r91;
@%p7 bra $L__BB0_14;
cvt.u64.u32 %rd41, %r22;
add.s64 %rd42, %rd7, %rd41;
shl.b64 %rd43, %rd42, 4;
add.s64 %rd44, %rd43, %rd4;
st.global.v4.u32 [%rd44], {%r104, %r103, %r102, %r101};
$L__BB0_14:
ld.param.u32 %r92, [%rd3+12];
setp.ge.u32 %p8, %r31, %r92;
@%p8 bra $L__BB0_16;
cvt.u64.u32 %rd45, %r31;
add.s64 %rd46, %rd7, %rd45;
shl.b64 %rd47, %rd46, 4;
add.s64 %rd48, %rd47, %rd4;
st.global.v4.u32 [%rd48], {%r108, %r107, %r106, %r105};
$L__BB0_16:
ret;
}
.visible .entry cudaipc_gather_4(
.param .align 8 .b8 cudaipc_gather_4_param_0[784]
)
{
.reg .pred %p<9>;
.reg .b32 %r<49>;
.reg .b64 %rd<49>;
mov.b64 %rd8, cudaipc_gather_4_param_0;
mov.u64 %rd3, %rd8;
mov.u32 %r17, %ctaid.y;
cvt.u64.u32 %rd1, %r17;
mul.wide.u32 %rd9, %r17, 8;
add.s64 %rd10, %rd3, %rd9;
mul.wide.u32 %rd11, %r17, 4;
add.s64 %rd12, %rd3, %rd11;
ld.param.u32 %rd2, [%rd12+528];
ld.param.u64 %rd4, [cudaipc_gather_4_param_0];
ld.param.u32 %r1, [cudaipc_gather_4_param_0+12];
mov.u32 %r18, %ctaid.x;
shl.b32 %r19, %r18, 10;
mov.u32 %r20, %tid.x;
add.s32 %r2, %r19, %r20;
ld.param.v2.u32 {%r21, %r22}, [cudaipc_gather_4_param_0+8];
mov.u32 %r46, 0;
ld.param.u64 %rd5, [%rd10+16];
setp.ge.u32 %p1, %r2, %r22;
mov.u32 %r45, %r46;
@%p1 bra $L__BB1_2;
div.u32 %r24, %r2, %r21;
mul.lo.s32 %r25, %r24, %r21;
sub.s32 %r26, %r2, %r25;
mul.wide.u32 %rd14, %r26, 4;
cvt.u64.u32 %rd15, %r24;
mul.lo.s64 %rd16, %rd15, %rd2;
add.s64 %rd17, %rd16, %rd5;
add.s64 %rd13, %rd17, %rd14;
ld.global.nc.u32 %r45, [%rd13];
$L__BB1_2:
add.s32 %r7, %r2, 256;
setp.ge.u32 %p2, %r7, %r22;
@%p2 bra $L__BB1_4;
div.u32 %r29, %r7, %r21;
mul.lo.s32 %r30, %r29, %r21;
sub.s32 %r31, %r7, %r30;
mul.wide.u32 %rd19, %r31, 4;
cvt.u64.u32 %rd20, %r29;
mul.lo.s64 %rd21, %rd20, %rd2;
add.s64 %rd22, %rd21, %rd5;
add.s64 %rd18, %rd22, %rd19;
ld.global.nc.u32 %r46, [%rd18];
$L__BB1_4:
add.s32 %r10, %r2, 512;
setp.ge.u32 %p3, %r10, %r22;
mov.u32 %r48, 0;
mov.u32 %r47, %r48;
@%p3 bra $L__BB1_6;
div.u32 %r34, %r10, %r21;
mul.lo.s32 %r35, %r34, %r21;
sub.s32 %r36, %r10, %r35;
mul.wide.u32 %rd24, %r36, 4;
cvt.u64.u32 %rd25, %r34;
mul.lo.s64 %rd26, %rd25, %rd2;
add.s64 %rd27, %rd26, %rd5;
add.s64 %rd23, %rd27, %rd24;
ld.global.nc.u32 %r47, [%rd23];
$L__BB1_6:
add.s32 %r13, %r2, 768;
div.u32 %r38, %r13, %r21;
cvt.u64.u32 %rd28, %r38;
mul.lo.s64 %rd29, %rd28, %rd2;
add.s64 %rd6, %rd29, %rd5;
setp.ge.u32 %p4, %r13, %r22;
@%p4 bra $L__BB1_8;
rem.u32 %r40, %r13, %r21;
mul.wide.u32 %rd31, %r40, 4;
add.s64 %rd30, %rd6, %rd31;
ld.global.nc.u32 %r48, [%rd30];
$L__BB1_8:
cvt.u64.u32 %rd32, %r1;
mul.lo.s64 %rd7, %rd32, %rd1;
ld.param.u32 %r41, [%rd3+12];
setp.ge.u32 %p5, %r2, %r41;
@%p5 bra $L__BB1_10;
cvt.u64.u32 %rd33, %r2;
add.s64 %rd34, %rd7, %rd33;
shl.b64 %rd35, %rd34, 2;
add.s64 %rd36, %rd35, %rd4;
st.global.u32 [%rd36], %r45;
$L__BB1_10:
ld.param.u32 %r42, [%rd3+12];
setp.ge.u32 %p6, %r7, %r42;
@%p6 bra $L__BB1_12;
cvt.u64.u32 %rd37, %r7;
add.s64 %rd38, %rd7, %rd37;
shl.b64 %rd39, %rd38, 2;
add.s64 %rd40, %rd39, %rd4;
st.global.u32 [%rd40], %r46;
$L__BB1_12:
ld.param.u32 %r43, [%rd3+12];
setp.ge.u32 %p7, %r10, %r43;
@%p7 bra $L__BB1_14;
cvt.u64.u32 %rd41, %r10;
add.s64 %rd42, %rd7, %rd41;
shl.b64 %rd43, %rd42, 2;
add.s64 %rd44, %rd43, %rd4;
st.global.u32 [%rd44], %r47;
$L__BB1_14:
ld.param.u32 %r44, [%rd3+12];
setp.ge.u32 %p8, %r13, %r44;
@%p8 bra $L__BB1_16;
cvt.u64.u32 %rd45, %r13;
add.s64 %rd46, %rd7, %rd45;
shl.b64 %rd47, %rd46, 2;
add.s64 %rd48, %rd47, %rd4;
st.global.u32 [%rd48], %r48;
$L__BB1_16:
ret;
}
.visible .entry cudaipc_gather_1(
.param .align 8 .b8 cudaipc_gather_1_param_0[784]
)
{
.reg .pred %p<9>;
.reg .b16 %rs<17>;
.reg .b32 %r<33>;
.reg .b64 %rd<40>;
mov.b64 %rd8, cudaipc_gather_1_param_0;
mov.u64 %rd2, %rd8;
mov.u32 %r7, %ctaid.y;
mul.wide.u32 %rd9, %r7, 8;
add.s64 %rd10, %rd2, %rd9;
mul.wide.u32 %rd11, %r7, 4;
add.s64 %rd12, %rd2, %rd11;
ld.param.u32 %rd1, [%rd12+528];
ld.param.u64 %rd3, [cudaipc_gather_1_param_0];
ld.param.u32 %r8, [cudaipc_gather_1_param_0+12];
mul.wide.u32 %rd4, %r8, %r7;
mov.u32 %r9, %ctaid.x;
shl.b32 %r10, %r9, 10;
mov.u32 %r11, %tid.x;
add.s32 %r1, %r10, %r11;
ld.param.v2.u32 {%r12, %r13}, [cudaipc_gather_1_param_0+8];
ld.param.u64 %rd5, [%rd10+16];
setp.ge.u32 %p1, %r1, %r13;
mov.u16 %rs14, 0;
mov.u16 %rs13, %rs14;
@%p1 bra $L__BB2_2;
div.u32 %r15, %r1, %r12;
mul.lo.s32 %r16, %r15, %r12;
sub.s32 %r17, %r1, %r16;
cvt.u64.u32 %rd14, %r17;
cvt.u64.u32 %rd15, %r15;
mul.lo.s64 %rd16, %rd15, %rd1;
add.s64 %rd17, %rd16, %rd5;
add.s64 %rd13, %rd17, %rd14;
ld.global.nc.u8 %r14, [%rd13];
cvt.u16.u32 %rs13, %r14;
$L__BB2_2:
add.s32 %r4, %r1, 256;
setp.ge.u32 %p2, %r4, %r13;
@%p2 bra $L__BB2_4;
div.u32 %r19, %r4, %r12;
mul.lo.s32 %r20, %r19, %r12;
sub.s32 %r21, %r4, %r20;
cvt.u64.u32 %rd19, %r21;
cvt.u64.u32 %rd20, %r19;
mul.lo.s64 %rd21, %rd20, %rd1;
add.s64 %rd22, %rd21, %rd5;
add.s64 %rd18, %rd22, %rd19;
ld.global.nc.u8 %r18, [%rd18];
cvt.u16.u32 %rs14, %r18;
$L__BB2_4:
add.s32 %r5, %r1, 512;
setp.ge.u32 %p3, %r5, %r13;
mov.u16 %rs16, 0;
mov.u16 %rs15, %rs16;
@%p3 bra $L__BB2_6;
div.u32 %r23, %r5, %r12;
mul.lo.s32 %r24, %r23, %r12;
sub.s32 %r25, %r5, %r24;
cvt.u64.u32 %rd24, %r25;
cvt.u64.u32 %rd25, %r23;
mul.lo.s64 %rd26, %rd25, %rd1;
add.s64 %rd27, %rd26, %rd5;
add.s64 %rd23, %rd27, %rd24;
ld.global.nc.u8 %r22, [%rd23];
cvt.u16.u32 %rs15, %r22;
$L__BB2_6:
add.s32 %r6, %r1, 768;
div.u32 %r26, %r6, %r12;
cvt.u64.u32 %rd28, %r26;
mul.lo.s64 %rd29, %rd28, %rd1;
add.s64 %rd6, %rd29, %rd5;
setp.ge.u32 %p4, %r6, %r13;
@%p4 bra $L__BB2_8;
rem.u32 %r28, %r6, %r12;
cvt.u64.u32 %rd31, %r28;
add.s64 %rd30, %rd6, %rd31;
ld.global.nc.u8 %r27, [%rd30];
cvt.u16.u32 %rs16, %r27;
$L__BB2_8:
add.s64 %rd7, %rd4, %rd3;
ld.param.u32 %r29, [%rd2+12];
setp.ge.u32 %p5, %r1, %r29;
@%p5 bra $L__BB2_10;
cvt.u64.u32 %rd32, %r1;
add.s64 %rd33, %rd7, %rd32;
st.global.u8 [%rd33], %rs13;
$L__BB2_10:
ld.param.u32 %r30, [%rd2+12];
setp.ge.u32 %p6, %r4, %r30;
@%p6 bra $L__BB2_12;
cvt.u64.u32 %rd34, %r4;
add.s64 %rd35, %rd7, %rd34;
st.global.u8 [%rd35], %rs14;
$L__BB2_12:
ld.param.u32 %r31, [%rd2+12];
setp.ge.u32 %p7, %r5, %r31;
@%p7 bra $L__BB2_14;
cvt.u64.u32 %rd36, %r5;
add.s64 %rd37, %rd7, %rd36;
st.global.u8 [%rd37], %rs15;
$L__BB2_14:
ld.param.u32 %r32, [%rd2+12];
setp.ge.u32 %p8, %r6, %r32;
@%p8 bra $L__BB2_16;
cvt.u64.u32 %rd38, %r6;
add.s64 %rd39, %rd7, %rd38;
st.global.u8 [%rd39], %rs16;
$L__BB2_16:
ret;
}
.visible .entry cudaipc_pack(
.param .align 8 .b8 cudaipc_pack_param_0[56]
)
{
.reg .pred %p<2>;
.reg .b32 %r<21>;
.reg .b64 %rd<21>;
ld.param.v2.u32 {%r6, %r7}, [cudaipc_pack_param_0+40];
ld.param.v2.u32 {%r8, %r9}, [cudaipc_pack_param_0+48];
ld.param.u64 %rd5, [cudaipc_pack_param_0+32];
ld.param.u64 %rd4, [cudaipc_pack_param_0+24];
ld.param.u64 %rd3, [cudaipc_pack_param_0+16];
ld.param.u64 %rd2, [cudaipc_pack_param_0+8];
ld.param.u64 %rd1, [cudaipc_pack_param_0];
mov.u32 %r10, %ctaid.x;
shl.b32 %r11, %r10, 8;
mov.u32 %r12, %tid.x;
add.s32 %r1, %r11, %r12;
setp.ge.u32 %p1, %r1, %r7;
@%p1 bra $L__BB3_2;
mov.u32 %r14, %ctaid.y;
cvt.u64.u32 %rd7, %r14;
mul.lo.s64 %rd8, %rd2, %rd7;
div.u32 %r15, %r1, %r9;
div.u32 %r16, %r15, %r8;
cvt.u64.u32 %rd9, %r16;
mul.lo.s64 %rd10, %rd3, %rd9;
mul.lo.s32 %r17, %r16, %r8;
sub.s32 %r18, %r15, %r17;
cvt.u64.u32 %rd11, %r18;
mul.lo.s64 %rd12, %rd4, %rd11;
mul.lo.s32 %r19, %r15, %r9;
sub.s32 %r20, %r1, %r19;
cvt.u64.u32 %rd13, %r20;
mul.wide.u32 %rd14, %r6, %r14;
cvt.u64.u32 %rd15, %r1;
add.s64 %rd16, %rd5, %rd15;
add.s64 %rd17, %rd16, %rd14;
add.s64 %rd18, %rd8, %rd1;
add.s64 %rd19, %rd18, %rd10;
add.s64 %rd20, %rd19, %rd12;
add.s64 %rd6, %rd20, %rd13;
ld.global.nc.u8 %r13, [%rd6];
st.global.u8 [%rd17], %r13;
$L__BB3_2:
ret;
}
.visible .entry cudaipc_pack_tensor(
.param .align 8 .b8 cudaipc_pack_tensor_param_0[136]
)
{
.reg .pred %p<15>;
.reg .b16 %rs<2>;
.reg .b32 %r<45>;
.reg .b64 %rd<50>;
mov.b64 %rd14, cudaipc_pack_tensor_param_0;
mov.u64 %rd1, %rd14;
mov.u32 %r10, %ctaid.x;
shl.b32 %r11, %r10, 8;
mov.u32 %r12, %tid.x;
add.s32 %r1, %r11, %r12;
ld.param.u32 %r13, [cudaipc_pack_tensor_param_0+124];
setp.ge.u32 %p1, %r1, %r13;
@%p1 bra $L__BB4_19;
ld.param.u64 %rd49, [%rd1];
setp.eq.s32 %p2, %r1, 0;
@%p2 bra $L__BB4_11;
ld.param.u32 %r2, [%rd1+88];
rem.u32 %r14, %r1, %r2;
cvt.u64.u32 %rd15, %r14;
ld.param.u64 %rd16, [%rd1+16];
mul.lo.s64 %rd17, %rd16, %rd15;
add.s64 %rd49, %rd17, %rd49;
setp.gt.u32 %p3, %r2, %r1;
@%p3 bra $L__BB4_11;
div.u32 %r15, %r1, %r2;
ld.param.u32 %r16, [%rd1+92];
div.u32 %r3, %r15, %r16;
mul.lo.s32 %r17, %r3, %r16;
sub.s32 %r18, %r15, %r17;
cvt.u64.u32 %rd18, %r18;
ld.param.u64 %rd19, [%rd1+24];
mul.lo.s64 %rd20, %rd19, %rd18;
add.s64 %rd49, %rd20, %rd49;
setp.gt.u32 %p4, %r16, %r15;
@%p4 bra $L__BB4_11;
ld.param.u32 %r19, [%rd1+96];
div.u32 %r4, %r3, %r19;
mul.lo.s32 %r20, %r4, %r19;
sub.s32 %r21, %r3, %r20;
cvt.u64.u32 %rd21, %r21;
ld.param.u64 %rd22, [%rd1+32];
mul.lo.s64 %rd23, %rd22, %rd21;
add.s64 %rd49, %rd23, %rd49;
setp.gt.u32 %p5, %r19, %r3;
@%p5 bra $L__BB4_11;
ld.param.u32 %r22, [%rd1+100];
div.u32 %r5, %r4, %r22;
mul.lo.s32 %r23, %r5, %r22;
sub.s32 %r24, %r4, %r23;
cvt.u64.u32 %rd24, %r24;
ld.param.u64 %rd25, [%rd1+40];
mul.lo.s64 %rd26, %rd25, %rd24;
add.s64 %rd49, %rd26, %rd49;
setp.gt.u32 %p6, %r22, %r4;
@%p6 bra $L__BB4_11;
ld.param.u32 %r25, [%rd1+104];
div.u32 %r6, %r5, %r25;
mul.lo.s32 %r26, %r6, %r25;
sub.s32 %r27, %r5, %r26;
cvt.u64.u32 %rd27, %r27;
ld.param.u64 %rd28, [%rd1+48];
mul.lo.s64 %rd29, %rd28, %rd27;
add.s64 %rd49, %rd29, %rd49;
setp.gt.u32 %p7, %r25, %r5;
@%p7 bra $L__BB4_11;
ld.param.u32 %r28, [%rd1+108];
div.u32 %r7, %r6, %r28;
mul.lo.s32 %r29, %r7, %r28;
sub.s32 %r30, %r6, %r29;
cvt.u64.u32 %rd30, %r30;
ld.param.u64 %rd31, [%rd1+56];
mul.lo.s64 %rd32, %rd31, %rd30;
add.s64 %rd49, %rd32, %rd49;
setp.gt.u32 %p8, %r28, %r6;
@%p8 bra $L__BB4_11;
ld.param.u32 %r31, [%rd1+112];
div.u32 %r8, %r7, %r31;
mul.lo.s32 %r32, %r8, %r31;
sub.s32 %r33, %r7, %r32;
cvt.u64.u32 %rd33, %r33;
ld.param.u64 %rd34, [%rd1+64];
mul.lo.s64 %rd35, %rd34, %rd33;
add.s64 %rd49, %rd35, %rd49;
setp.gt.u32 %p9, %r31, %r7;
@%p9 bra $L__BB4_11;
ld.param.u32 %r34, [%rd1+116];
div.u32 %r9, %r8, %r34;
mul.lo.s32 %r35, %r9, %r34;
sub.s32 %r36, %r8, %r35;
cvt.u64.u32 %rd36, %r36;
ld.param.u64 %rd37, [%rd1+72];
mul.lo.s64 %rd38, %rd37, %rd36;
add.s64 %rd49, %rd38, %rd49;
setp.gt.u32 %p10, %r34, %r8;
@%p10 bra $L__BB4_11;
ld.param.u32 %r37, [%rd1+120];
rem.u32 %r38, %r9, %r37;
cvt.u64.u32 %rd39, %r38;
ld.param.u64 %rd40, [%rd1+80];
mul.lo.s64 %rd41, %rd40, %rd39;
add.s64 %rd49, %rd41, %rd49;
$L__BB4_11:
ld.param.u32 %r39, [%rd1+128];
mul.wide.u32 %rd42, %r39, %r1;
ld.param.u64 %rd43, [%rd1+8];
add.s64 %rd13, %rd42, %rd43;
setp.ne.s32 %p11, %r39, 8;
@%p11 bra $L__BB4_13;
ld.global.nc.u64 %rd44, [%rd49];
st.global.u64 [%rd13], %rd44;
$L__BB4_13:
ld.param.u32 %r40, [%rd1+128];
setp.ne.s32 %p12, %r40, 4;
@%p12 bra $L__BB4_15;
ld.global.nc.u32 %r41, [%rd49];
st.global.u32 [%rd13], %r41;
$L__BB4_15:
ld.param.u32 %r42, [%rd1+128];
setp.ne.s32 %p13, %r42, 2;
@%p13 bra $L__BB4_17;
ld.global.nc.u16 %rs1, [%rd49];
st.global.u16 [%rd13], %rs1;
$L__BB4_17:
ld.param.u32 %r43, [%rd1+128];
setp.ne.s32 %p14, %r43, 1;
@%p14 bra $L__BB4_19;
ld.global.nc.u8 %r44, [%rd49];
st.global.u8 [%rd13], %r44;
$L__BB4_19:
ret;
}
)ptx"
