// Made by ./run kernels from demosaic_kernel.cu.
R"ptx(
.version 8.0
.target sm_50
.address_size 64
.global .align 4 .u32 _ZN7cudaipc11DemosaicJob8kThreadsE = 256;
.global .align 8 .u64 _ZN49_INTERNAL_00000000_18_demosaic_kernel_cu_21235f222nv6target6detail9all_hostsE = 1;
.global .align 8 .u64 _ZN49_INTERNAL_00000000_18_demosaic_kernel_cu_21235f222nv6target6detail9sm_35_bitE = 2;
.global .align 8 .u64 _ZN49_INTERNAL_00000000_18_demosaic_kernel_cu_21235f222nv6target6detail9sm_37_bitE = 4;
.global .align 8 .u64 _ZN49_INTERNAL_00000000_18_demosaic_kernel_cu_21235f222nv6target6detail9sm_50_bitE = 8;
.global .align 8 .u64 _ZN49_INTERNAL_00000000_18_demosaic_kernel_cu_21235f222nv6target6detail9sm_52_bitE = 16;
.global .align 8 .u64 _ZN49_INTERNAL_00000000_18_demosaic_kernel_cu_21235f222nv6target6detail9sm_53_bitE = 32;
.global .align 8 .u64 _ZN49_INTERNAL_00000000_18_demosaic_kernel_cu_21235f222nv6target6detail9sm_60_bitE = 64;
.global .align 8 .u64 _ZN49_INTERNAL_00000000_18_demosaic_kernel_cu_21235f222nv6target6detail9sm_61_bitE = 128;
.global .align 8 .u64 _ZN49_INTERNAL_00000000_18_demosaic_kernel_cu_21235f222nv6target6detail9sm_62_bitE = 256;
.global .align 8 .u64 _ZN49_INTERNAL_00000000_18_demosaic_kernel_cu_21235f222nv6target6detail9sm_70_bitE = 512;
.global .align 8 .u64 _ZN49_INTERNAL_00000000_18_demosaic_kernel_cu_21235f222nv6target6detail9sm_72_bitE = 1024;
.global .align 8 .u64 _ZN49_INTERNAL_00000000_18_demosaic_kernel_cu_21235f222nv6target6detail9sm_75_bitE = 2048;
.global .align 8 .u64 _ZN49_INTERNAL_00000000_18_demosaic_kernel_cu_21235f222nv6target6detail9sm_80_bitE = 4096;
.global .align 8 .u64 _ZN49_INTERNAL_00000000_18_demosaic_kernel_cu_21235f222nv6target6detail9sm_86_bitE = 8192;
.global .align 8 .u64 _ZN49_INTERNAL_00000000_18_demosaic_kernel_cu_21235f222nv6target6detail9sm_87_bitE = 16384;
.global .align 8 .u64 _ZN49_INTERNAL_00000000_18_demosaic_kernel_cu_21235f222nv6target6detail9sm_89_bitE = 32768;
.global .align 8 .u64 _ZN49_INTERNAL_00000000_18_demosaic_kernel_cu_21235f222nv6target6detail9sm_90_bitE = 65536;
.global .align 8 .u64 _ZN49_INTERNAL_00000000_18_demosaic_kernel_cu_21235f222nv6target6detail11all_devicesE = 131070;
.global .align 8 .b8 _ZN49_INTERNAL_00000000_18_demosaic_kernel_cu_21235f222nv6target7is_hostE[8] = {1, 0, 0, 0, 0, 0, 0, 0};
.global .align 8 .b8 _ZN49_INTERNAL_00000000_18_demosaic_kernel_cu_21235f222nv6target9is_deviceE[8] = {254, 255, 1, 0, 0, 0, 0, 0};
.global .align 8 .b8 _ZN49_INTERNAL_00000000_18_demosaic_kernel_cu_21235f222nv6target10any_targetE[8] = {255, 255, 1, 0, 0, 0, 0, 0};
.global .align 8 .b8 _ZN49_INTERNAL_00000000_18_demosaic_kernel_cu_21235f222nv6target9no_targetE[8];
.global .align 8 .u64 _ZN49_INTERNAL_00000000_18_demosaic_kernel_cu_21235f222nv6target5sm_35E = 35;
.global .align 8 .u64 _ZN49_INTERNAL_00000000_18_demosaic_kernel_cu_21235f222nv6target5sm_37E = 37;
.global .align 8 .u64 _ZN49_INTERNAL_00000000_18_demosaic_kernel_cu_21235f222nv6target5sm_50E = 50;
.global .align 8 .u64 _ZN49_INTERNAL_00000000_18_demosaic_kernel_cu_21235f222nv6target5sm_52E = 52;
.global .align 8 .u64 _ZN49_INTERNAL_00000000_18_demosaic_kernel_cu_21235f222nv6target5sm_53E = 53;
.global .align 8 .u64 _ZN49_INTERNAL_00000000_18_demosaic_kernel_cu_21235f222nv6target5sm_60E = 60;
.global .align 8 .u64 _ZN49_INTERNAL_00000000_18_demosaic_kernel_cu_21235f222nv6target5sm_61E = 61;
.global .align 8 .u64 _ZN49_INTERNAL_00000000_18_demosaic_kernel_cu_21235f222nv6target5sm_62E = 62;
.global .align 8 .u64 _ZN49_INTERNAL_00000000_18_demosaic_kernel_cu_21235f222nv6target5sm_70E = 70;
.global .align 8 .u64 _ZN49_INTERNAL_00000000_18_demosaic_kernel_cu_21235f222nv6target5sm_72E = 72;
.global .align 8 .u64 _ZN49_INTERNAL_00000000_18_demosaic_kernel_cu_21235f222nv6target5sm_75E = 75;
.global .align 8 .u64 _ZN49_INTERNAL_00000000_18_demosaic_kernel_cu_21235f222nv6target5sm_80E = 80;
.global .align 8 .u64 _ZN49_INTERNAL_00000000_18_demosaic_kernel_cu_21235f222nv6target5sm_86E = 86;
.global .align 8 .u64 _ZN49_INTERNAL_00000000_18_demosaic_kernel_cu_21235f222nv6target5sm_87E = 87;
.global .align 8 .u64 _ZN49_INTERNAL_00000000_18_demosaic_kernel_cu_21235f222nv6target5sm_89E = 89;
.global .align 8 .u64 _ZN49_INTERNAL_00000000_18_demosaic_kernel_cu_21235f222nv6target5sm_90E = 90;
.visible .entry cudaipc_demosaic(
.param .align 8 .b8 cudaipc_demosaic_param_0[48]
)
{
.reg .pred %p<19>;
.reg .b16 %rs<18>;
.reg .b32 %r<107>;
.reg .b64 %rd<64>;
ld.param.v2.u32 {%r49, %r50}, [cudaipc_demosaic_param_0+16];
ld.param.v2.u32 {%r51, %r52}, [cudaipc_demosaic_param_0+24];
ld.param.v2.u32 {%r53, %r54}, [cudaipc_demosaic_param_0+32];
ld.param.u32 %r48, [cudaipc_demosaic_param_0+40];
ld.param.u64 %rd22, [cudaipc_demosaic_param_0+8];
ld.param.u64 %rd21, [cudaipc_demosaic_param_0];
mov.u32 %r55, %ctaid.x;
shl.b32 %r56, %r55, 8;
mov.u32 %r57, %tid.x;
add.s32 %r1, %r56, %r57;
mov.u32 %r2, %ctaid.y;
setp.ge.s32 %p2, %r1, %r51;
@%p2 bra $L__BB0_31;
cvt.u64.u32 %rd2, %r49;
cvt.s64.s32 %rd3, %r2;
mul.lo.s64 %rd23, %rd2, %rd3;
add.s64 %rd4, %rd23, %rd21;
cvt.u64.u32 %rd5, %r50;
cvt.s64.s32 %rd6, %r1;
mul.lo.s64 %rd7, %rd5, %rd6;
add.s64 %rd8, %rd4, %rd7;
setp.eq.s32 %p3, %r50, 1;
@%p3 bra $L__BB0_3;
bra.uni $L__BB0_2;
$L__BB0_3:
ld.global.nc.u8 %r58, [%rd8];
and.b32 %r98, %r58, 255;
bra.uni $L__BB0_4;
$L__BB0_2:
ld.global.nc.u16 %rs9, [%rd8];
cvt.u32.u16 %r98, %rs9;
$L__BB0_4:
setp.gt.s32 %p4, %r1, 0;
add.s32 %r59, %r1, -1;
selp.b32 %r60, %r59, 1, %p4;
cvt.s64.s32 %rd26, %r60;
mul.lo.s64 %rd9, %rd26, %rd5;
add.s64 %rd10, %rd4, %rd9;
@%p3 bra $L__BB0_6;
bra.uni $L__BB0_5;
$L__BB0_6:
ld.global.nc.u8 %r61, [%rd10];
and.b32 %r99, %r61, 255;
bra.uni $L__BB0_7;
$L__BB0_5:
ld.global.nc.u16 %rs10, [%rd10];
cvt.u32.u16 %r99, %rs10;
$L__BB0_7:
add.s32 %r62, %r1, 1;
setp.lt.s32 %p6, %r62, %r51;
selp.b32 %r63, 1, -1, %p6;
add.s32 %r64, %r63, %r1;
cvt.s64.s32 %rd29, %r64;
mul.lo.s64 %rd11, %rd29, %rd5;
add.s64 %rd12, %rd11, %rd4;
@%p3 bra $L__BB0_9;
bra.uni $L__BB0_8;
$L__BB0_9:
ld.global.nc.u8 %r65, [%rd12];
and.b32 %r100, %r65, 255;
bra.uni $L__BB0_10;
$L__BB0_8:
ld.global.nc.u16 %rs11, [%rd12];
cvt.u32.u16 %r100, %rs11;
$L__BB0_10:
setp.gt.s32 %p8, %r2, 0;
add.s32 %r66, %r2, -1;
selp.b32 %r67, %r66, 1, %p8;
cvt.s64.s32 %rd32, %r67;
mul.lo.s64 %rd33, %rd2, %rd32;
add.s64 %rd13, %rd33, %rd21;
add.s64 %rd14, %rd13, %rd7;
@%p3 bra $L__BB0_12;
bra.uni $L__BB0_11;
$L__BB0_12:
ld.global.nc.u8 %r68, [%rd14];
and.b32 %r101, %r68, 255;
bra.uni $L__BB0_13;
$L__BB0_11:
ld.global.nc.u16 %rs12, [%rd14];
cvt.u32.u16 %r101, %rs12;
$L__BB0_13:
add.s32 %r18, %r100, %r99;
add.s32 %r69, %r2, 1;
setp.lt.s32 %p10, %r69, %r52;
selp.b32 %r70, 1, -1, %p10;
add.s32 %r71, %r70, %r2;
cvt.s64.s32 %rd36, %r71;
mul.lo.s64 %rd37, %rd36, %rd2;
add.s64 %rd15, %rd37, %rd21;
add.s64 %rd16, %rd15, %rd7;
@%p3 bra $L__BB0_15;
bra.uni $L__BB0_14;
$L__BB0_15:
ld.global.nc.u8 %r72, [%rd16];
and.b32 %r102, %r72, 255;
bra.uni $L__BB0_16;
$L__BB0_14:
ld.global.nc.u16 %rs13, [%rd16];
cvt.u32.u16 %r102, %rs13;
$L__BB0_16:
and.b32 %r23, %r2, 1;
setp.eq.s32 %p12, %r23, %r54;
and.b32 %r73, %r1, 1;
setp.eq.s32 %p13, %r73, %r53;
xor.pred %p1, %p12, %p13;
add.s32 %r24, %r102, %r101;
@%p1 bra $L__BB0_29;
bra.uni $L__BB0_17;
$L__BB0_29:
shl.b32 %r106, %r24, 1;
bra.uni $L__BB0_30;
$L__BB0_17:
add.s64 %rd17, %rd13, %rd9;
@%p3 bra $L__BB0_19;
bra.uni $L__BB0_18;
$L__BB0_19:
ld.global.nc.u8 %r74, [%rd17];
and.b32 %r103, %r74, 255;
bra.uni $L__BB0_20;
$L__BB0_18:
ld.global.nc.u16 %rs14, [%rd17];
cvt.u32.u16 %r103, %rs14;
$L__BB0_20:
add.s64 %rd18, %rd11, %rd13;
@%p3 bra $L__BB0_22;
bra.uni $L__BB0_21;
$L__BB0_22:
ld.global.nc.u8 %r75, [%rd18];
and.b32 %r104, %r75, 255;
bra.uni $L__BB0_23;
$L__BB0_21:
ld.global.nc.u16 %rs15, [%rd18];
cvt.u32.u16 %r104, %rs15;
$L__BB0_23:
add.s32 %r31, %r104, %r103;
add.s64 %rd19, %rd15, %rd9;
@%p3 bra $L__BB0_25;
bra.uni $L__BB0_24;
$L__BB0_25:
ld.global.nc.u8 %r76, [%rd19];
and.b32 %r105, %r76, 255;
bra.uni $L__BB0_26;
$L__BB0_24:
ld.global.nc.u16 %rs16, [%rd19];
cvt.u32.u16 %r105, %rs16;
$L__BB0_26:
add.s32 %r35, %r31, %r105;
add.s64 %rd20, %rd15, %rd11;
@%p3 bra $L__BB0_28;
bra.uni $L__BB0_27;
$L__BB0_28:
ld.global.nc.u8 %r77, [%rd20];
and.b32 %r37, %r77, 255;
add.s32 %r106, %r35, %r37;
bra.uni $L__BB0_30;
$L__BB0_27:
ld.global.nc.u16 %rs17, [%rd20];
cvt.u32.u16 %r36, %rs17;
add.s32 %r106, %r35, %r36;
$L__BB0_30:
shl.b32 %r78, %r98, 2;
shl.b32 %r79, %r18, 1;
mov.u32 %r80, 1;
selp.b32 %r81, %r79, %r78, %p1;
selp.b32 %r82, %r81, %r106, %p12;
shl.b32 %r83, %r80, %r48;
shr.u32 %r84, %r83, 1;
add.s32 %r85, %r82, %r84;
shr.u32 %r86, %r85, %r48;
add.s32 %r87, %r24, %r18;
selp.b32 %r88, %r78, %r87, %p1;
add.s32 %r89, %r88, %r84;
shr.u32 %r90, %r89, %r48;
selp.b32 %r91, %r106, %r81, %p12;
add.s32 %r92, %r91, %r84;
shr.u32 %r93, %r92, %r48;
cvt.s64.s32 %rd48, %r51;
mul.lo.s64 %rd49, %rd3, %rd48;
add.s64 %rd50, %rd49, %rd6;
shl.b64 %rd51, %rd50, 1;
add.s64 %rd52, %rd51, %rd22;
st.global.u16 [%rd52], %r86;
cvt.s64.s32 %rd53, %r52;
add.s64 %rd54, %rd53, %rd3;
mul.lo.s64 %rd55, %rd54, %rd48;
add.s64 %rd56, %rd55, %rd6;
shl.b64 %rd57, %rd56, 1;
add.s64 %rd58, %rd57, %rd22;
st.global.u16 [%rd58], %r90;
add.s64 %rd59, %rd54, %rd53;
mul.lo.s64 %rd60, %rd59, %rd48;
add.s64 %rd61, %rd60, %rd6;
shl.b64 %rd62, %rd61, 1;
add.s64 %rd63, %rd62, %rd22;
st.global.u16 [%rd63], %r93;
$L__BB0_31:
ret;
}
)ptx"
