// Made by make-kernels, from sources 04164060e9e945e8.
R"ptx(
.version 6.0
.target sm_50
.address_size 64
.visible .entry cudaipc_gather_16(
	.param .align 8 .b8 cudaipc_gather_16_param_0[784]
)
{
	.reg .pred 	%p<9>;
	.reg .b32 	%r<122>;
	.reg .b64 	%rd<49>;
	mov.b64 	%rd8, cudaipc_gather_16_param_0;
	mov.u32 	%r45, %ctaid.y;
	cvt.u64.u32 	%rd1, %r45;
	mul.wide.u32 	%rd9, %r45, 8;
	add.s64 	%rd10, %rd8, %rd9;
	mul.wide.u32 	%rd11, %r45, 4;
	add.s64 	%rd12, %rd8, %rd11;
	ld.param.u32 	%rd2, [%rd12+528];
	ld.param.u64 	%rd4, [cudaipc_gather_16_param_0];
	ld.param.u32 	%r1, [cudaipc_gather_16_param_0+12];
	mov.u32 	%r46, %ctaid.x;
	shl.b32 	%r47, %r46, 10;
	mov.u32 	%r48, %tid.x;
	add.s32 	%r2, %r47, %r48;
	ld.param.v2.u32 	{%r49, %r50}, [cudaipc_gather_16_param_0+8];
	mov.u32 	%r110, 0;
	ld.param.u64 	%rd5, [%rd10+16];
	setp.ge.u32 	%p1, %r2, %r50;
	mov.u32 	%r106, %r110;
	mov.u32 	%r107, %r110;
	mov.u32 	%r108, %r110;
	mov.u32 	%r109, %r110;
	@%p1 bra 	$L__BB0_2;
	div.u32 	%r55, %r2, %r49;
	cvt.u64.u32 	%rd14, %r55;
	mul.lo.s64 	%rd15, %rd14, %rd2;
	add.s64 	%rd16, %rd15, %rd5;
	mul.lo.s32 	%r56, %r55, %r49;
	sub.s32 	%r57, %r2, %r56;
	mul.wide.u32 	%rd17, %r57, 16;
	add.s64 	%rd13, %rd16, %rd17;
	ld.global.nc.v4.u32 {%r109,%r108,%r107,%r106}, [%rd13];
$L__BB0_2:
	add.s32 	%r13, %r2, 256;
	setp.ge.u32 	%p2, %r13, %r50;
	mov.u32 	%r111, %r110;
	mov.u32 	%r112, %r110;
	mov.u32 	%r113, %r110;
	@%p2 bra 	$L__BB0_4;
	div.u32 	%r66, %r13, %r49;
	cvt.u64.u32 	%rd19, %r66;
	mul.lo.s64 	%rd20, %rd19, %rd2;
	add.s64 	%rd21, %rd20, %rd5;
	mul.lo.s32 	%r67, %r66, %r49;
	sub.s32 	%r68, %r13, %r67;
	mul.wide.u32 	%rd22, %r68, 16;
	add.s64 	%rd18, %rd21, %rd22;
	ld.global.nc.v4.u32 {%r113,%r112,%r111,%r110}, [%rd18];
$L__BB0_4:
	add.s32 	%r22, %r2, 512;
	setp.ge.u32 	%p3, %r22, %r50;
	mov.u32 	%r118, 0;
	mov.u32 	%r114, %r118;
	mov.u32 	%r115, %r118;
	mov.u32 	%r116, %r118;
	mov.u32 	%r117, %r118;
	@%p3 bra 	$L__BB0_6;
	div.u32 	%r77, %r22, %r49;
	cvt.u64.u32 	%rd24, %r77;
	mul.lo.s64 	%rd25, %rd24, %rd2;
	add.s64 	%rd26, %rd25, %rd5;
	mul.lo.s32 	%r78, %r77, %r49;
	sub.s32 	%r79, %r22, %r78;
	mul.wide.u32 	%rd27, %r79, 16;
	add.s64 	%rd23, %rd26, %rd27;
	ld.global.nc.v4.u32 {%r117,%r116,%r115,%r114}, [%rd23];
$L__BB0_6:
	add.s32 	%r31, %r2, 768;
	div.u32 	%r84, %r31, %r49;
	cvt.u64.u32 	%rd28, %r84;
	mul.lo.s64 	%rd29, %rd28, %rd2;
	add.s64 	%rd6, %rd29, %rd5;
	setp.ge.u32 	%p4, %r31, %r50;
	mov.u32 	%r119, %r118;
	mov.u32 	%r120, %r118;
	mov.u32 	%r121, %r118;
	@%p4 bra 	$L__BB0_8;
	rem.u32 	%r89, %r31, %r49;
	mul.wide.u32 	%rd31, %r89, 16;
	add.s64 	%rd30, %rd6, %rd31;
	ld.global.nc.v4.u32 {%r121,%r120,%r119,%r118}, [%rd30];
$L__BB0_8:
	cvt.u64.u32 	%rd32, %r1;
	mul.lo.s64 	%rd7, %rd32, %rd1;
	ld.param.u32 	%r40, [%rd8+12];
	setp.ge.u32 	%p5, %r2, %r40;
	@%p5 bra 	$L__BB0_10;
	cvt.u64.u32 	%rd34, %r2;
	add.s64 	%rd35, %rd7, %rd34;
	shl.b64 	%rd36, %rd35, 4;
	add.s64 	%rd33, %rd4, %rd36;
	st.global.wb.v4.u32 [%rd33], {%r109,%r108,%r107,%r106};
$L__BB0_10:
	setp.ge.u32 	%p6, %r13, %r40;
	@%p6 bra 	$L__BB0_12;
	cvt.u64.u32 	%rd38, %r13;
	add.s64 	%rd39, %rd7, %rd38;
	shl.b64 	%rd40, %rd39, 4;
	add.s64 	%rd37, %rd4, %rd40;
	st.global.wb.v4.u32 [%rd37], {%r113,%r112,%r111,%r110};
$L__BB0_12:
	setp.ge.u32 	%p7, %r22, %r40;
	@%p7 bra 	$L__BB0_14;
	cvt.u64.u32 	%rd42, %r22;
	add.s64 	%rd43, %rd7, %rd42;
	shl.b64 	%rd44, %rd43, 4;
	add.s64 	%rd41, %rd4, %rd44;
	st.global.wb.v4.u32 [%rd41], {%r117,%r116,%r115,%r114};
$L__BB0_14:
	setp.ge.u32 	%p8, %r31, %r40;
	@%p8 bra 	$L__BB0_16;
	cvt.u64.u32 	%rd46, %r31;
	add.s64 	%rd47, %rd7, %rd46;
	shl.b64 	%rd48, %rd47, 4;
	add.s64 	%rd45, %rd4, %rd48;
	st.global.wb.v4.u32 [%rd45], {%r121,%r120,%r119,%r118};
$L__BB0_16:
	ret;
}
.visible .entry cudaipc_gather_4(
	.param .align 8 .b8 cudaipc_gather_4_param_0[784]
)
{
	.reg .pred 	%p<9>;
	.reg .b32 	%r<50>;
	.reg .b64 	%rd<49>;
	mov.b64 	%rd8, cudaipc_gather_4_param_0;
	mov.u32 	%r18, %ctaid.y;
	cvt.u64.u32 	%rd1, %r18;
	mul.wide.u32 	%rd9, %r18, 8;
	add.s64 	%rd10, %rd8, %rd9;
	mul.wide.u32 	%rd11, %r18, 4;
	add.s64 	%rd12, %rd8, %rd11;
	ld.param.u32 	%rd2, [%rd12+528];
	ld.param.u64 	%rd4, [cudaipc_gather_4_param_0];
	ld.param.u32 	%r1, [cudaipc_gather_4_param_0+12];
	mov.u32 	%r19, %ctaid.x;
	shl.b32 	%r20, %r19, 10;
	mov.u32 	%r21, %tid.x;
	add.s32 	%r2, %r20, %r21;
	ld.param.v2.u32 	{%r22, %r23}, [cudaipc_gather_4_param_0+8];
	mov.u32 	%r47, 0;
	ld.param.u64 	%rd5, [%rd10+16];
	setp.ge.u32 	%p1, %r2, %r23;
	mov.u32 	%r46, %r47;
	@%p1 bra 	$L__BB1_2;
	div.u32 	%r25, %r2, %r22;
	cvt.u64.u32 	%rd14, %r25;
	mul.lo.s64 	%rd15, %rd14, %rd2;
	add.s64 	%rd16, %rd15, %rd5;
	mul.lo.s32 	%r26, %r25, %r22;
	sub.s32 	%r27, %r2, %r26;
	mul.wide.u32 	%rd17, %r27, 4;
	add.s64 	%rd13, %rd16, %rd17;
	ld.global.nc.u32 %r46, [%rd13];
$L__BB1_2:
	add.s32 	%r7, %r2, 256;
	setp.ge.u32 	%p2, %r7, %r23;
	@%p2 bra 	$L__BB1_4;
	div.u32 	%r30, %r7, %r22;
	cvt.u64.u32 	%rd19, %r30;
	mul.lo.s64 	%rd20, %rd19, %rd2;
	add.s64 	%rd21, %rd20, %rd5;
	mul.lo.s32 	%r31, %r30, %r22;
	sub.s32 	%r32, %r7, %r31;
	mul.wide.u32 	%rd22, %r32, 4;
	add.s64 	%rd18, %rd21, %rd22;
	ld.global.nc.u32 %r47, [%rd18];
$L__BB1_4:
	add.s32 	%r10, %r2, 512;
	setp.ge.u32 	%p3, %r10, %r23;
	mov.u32 	%r49, 0;
	mov.u32 	%r48, %r49;
	@%p3 bra 	$L__BB1_6;
	div.u32 	%r35, %r10, %r22;
	cvt.u64.u32 	%rd24, %r35;
	mul.lo.s64 	%rd25, %rd24, %rd2;
	add.s64 	%rd26, %rd25, %rd5;
	mul.lo.s32 	%r36, %r35, %r22;
	sub.s32 	%r37, %r10, %r36;
	mul.wide.u32 	%rd27, %r37, 4;
	add.s64 	%rd23, %rd26, %rd27;
	ld.global.nc.u32 %r48, [%rd23];
$L__BB1_6:
	add.s32 	%r13, %r2, 768;
	div.u32 	%r39, %r13, %r22;
	cvt.u64.u32 	%rd28, %r39;
	mul.lo.s64 	%rd29, %rd28, %rd2;
	add.s64 	%rd6, %rd29, %rd5;
	setp.ge.u32 	%p4, %r13, %r23;
	@%p4 bra 	$L__BB1_8;
	rem.u32 	%r41, %r13, %r22;
	mul.wide.u32 	%rd31, %r41, 4;
	add.s64 	%rd30, %rd6, %rd31;
	ld.global.nc.u32 %r49, [%rd30];
$L__BB1_8:
	cvt.u64.u32 	%rd32, %r1;
	mul.lo.s64 	%rd7, %rd32, %rd1;
	ld.param.u32 	%r16, [%rd8+12];
	setp.ge.u32 	%p5, %r2, %r16;
	@%p5 bra 	$L__BB1_10;
	cvt.u64.u32 	%rd34, %r2;
	add.s64 	%rd35, %rd7, %rd34;
	shl.b64 	%rd36, %rd35, 2;
	add.s64 	%rd33, %rd4, %rd36;
	st.global.wb.u32 [%rd33], %r46;
$L__BB1_10:
	setp.ge.u32 	%p6, %r7, %r16;
	@%p6 bra 	$L__BB1_12;
	cvt.u64.u32 	%rd38, %r7;
	add.s64 	%rd39, %rd7, %rd38;
	shl.b64 	%rd40, %rd39, 2;
	add.s64 	%rd37, %rd4, %rd40;
	st.global.wb.u32 [%rd37], %r47;
$L__BB1_12:
	setp.ge.u32 	%p7, %r10, %r16;
	@%p7 bra 	$L__BB1_14;
	cvt.u64.u32 	%rd42, %r10;
	add.s64 	%rd43, %rd7, %rd42;
	shl.b64 	%rd44, %rd43, 2;
	add.s64 	%rd41, %rd4, %rd44;
	st.global.wb.u32 [%rd41], %r48;
$L__BB1_14:
	setp.ge.u32 	%p8, %r13, %r16;
	@%p8 bra 	$L__BB1_16;
	cvt.u64.u32 	%rd46, %r13;
	add.s64 	%rd47, %rd7, %rd46;
	shl.b64 	%rd48, %rd47, 2;
	add.s64 	%rd45, %rd4, %rd48;
	st.global.wb.u32 [%rd45], %r49;
$L__BB1_16:
	ret;
}
.visible .entry cudaipc_gather_1(
	.param .align 8 .b8 cudaipc_gather_1_param_0[784]
)
{
	.reg .pred 	%p<9>;
	.reg .b32 	%r<50>;
	.reg .b64 	%rd<45>;
	mov.b64 	%rd8, cudaipc_gather_1_param_0;
	mov.u32 	%r18, %ctaid.y;
	cvt.u64.u32 	%rd1, %r18;
	mul.wide.u32 	%rd9, %r18, 8;
	add.s64 	%rd10, %rd8, %rd9;
	mul.wide.u32 	%rd11, %r18, 4;
	add.s64 	%rd12, %rd8, %rd11;
	ld.param.u32 	%rd2, [%rd12+528];
	ld.param.u64 	%rd4, [cudaipc_gather_1_param_0];
	ld.param.u32 	%r1, [cudaipc_gather_1_param_0+12];
	mov.u32 	%r19, %ctaid.x;
	shl.b32 	%r20, %r19, 10;
	mov.u32 	%r21, %tid.x;
	add.s32 	%r2, %r20, %r21;
	ld.param.v2.u32 	{%r22, %r23}, [cudaipc_gather_1_param_0+8];
	mov.u32 	%r47, 0;
	ld.param.u64 	%rd5, [%rd10+16];
	setp.ge.u32 	%p1, %r2, %r23;
	mov.u32 	%r46, %r47;
	@%p1 bra 	$L__BB2_2;
	div.u32 	%r25, %r2, %r22;
	cvt.u64.u32 	%rd14, %r25;
	mul.lo.s64 	%rd15, %rd14, %rd2;
	add.s64 	%rd16, %rd15, %rd5;
	mul.lo.s32 	%r26, %r25, %r22;
	sub.s32 	%r27, %r2, %r26;
	cvt.u64.u32 	%rd17, %r27;
	add.s64 	%rd13, %rd16, %rd17;
	ld.global.nc.u8 %r24, [%rd13];
	and.b32  	%r46, %r24, 255;
$L__BB2_2:
	add.s32 	%r7, %r2, 256;
	setp.ge.u32 	%p2, %r7, %r23;
	@%p2 bra 	$L__BB2_4;
	div.u32 	%r30, %r7, %r22;
	cvt.u64.u32 	%rd19, %r30;
	mul.lo.s64 	%rd20, %rd19, %rd2;
	add.s64 	%rd21, %rd20, %rd5;
	mul.lo.s32 	%r31, %r30, %r22;
	sub.s32 	%r32, %r7, %r31;
	cvt.u64.u32 	%rd22, %r32;
	add.s64 	%rd18, %rd21, %rd22;
	ld.global.nc.u8 %r29, [%rd18];
	and.b32  	%r47, %r29, 255;
$L__BB2_4:
	add.s32 	%r10, %r2, 512;
	setp.ge.u32 	%p3, %r10, %r23;
	mov.u32 	%r49, 0;
	mov.u32 	%r48, %r49;
	@%p3 bra 	$L__BB2_6;
	div.u32 	%r35, %r10, %r22;
	cvt.u64.u32 	%rd24, %r35;
	mul.lo.s64 	%rd25, %rd24, %rd2;
	add.s64 	%rd26, %rd25, %rd5;
	mul.lo.s32 	%r36, %r35, %r22;
	sub.s32 	%r37, %r10, %r36;
	cvt.u64.u32 	%rd27, %r37;
	add.s64 	%rd23, %rd26, %rd27;
	ld.global.nc.u8 %r34, [%rd23];
	and.b32  	%r48, %r34, 255;
$L__BB2_6:
	add.s32 	%r13, %r2, 768;
	div.u32 	%r39, %r13, %r22;
	cvt.u64.u32 	%rd28, %r39;
	mul.lo.s64 	%rd29, %rd28, %rd2;
	add.s64 	%rd6, %rd29, %rd5;
	setp.ge.u32 	%p4, %r13, %r23;
	@%p4 bra 	$L__BB2_8;
	rem.u32 	%r41, %r13, %r22;
	cvt.u64.u32 	%rd31, %r41;
	add.s64 	%rd30, %rd6, %rd31;
	ld.global.nc.u8 %r40, [%rd30];
	and.b32  	%r49, %r40, 255;
$L__BB2_8:
	cvt.u64.u32 	%rd32, %r1;
	mul.lo.s64 	%rd7, %rd32, %rd1;
	ld.param.u32 	%r16, [%rd8+12];
	setp.ge.u32 	%p5, %r2, %r16;
	@%p5 bra 	$L__BB2_10;
	cvt.u64.u32 	%rd34, %r2;
	add.s64 	%rd35, %rd7, %rd34;
	add.s64 	%rd33, %rd4, %rd35;
	st.global.wb.u8 [%rd33], %r46;
$L__BB2_10:
	setp.ge.u32 	%p6, %r7, %r16;
	@%p6 bra 	$L__BB2_12;
	cvt.u64.u32 	%rd37, %r7;
	add.s64 	%rd38, %rd7, %rd37;
	add.s64 	%rd36, %rd4, %rd38;
	st.global.wb.u8 [%rd36], %r47;
$L__BB2_12:
	setp.ge.u32 	%p7, %r10, %r16;
	@%p7 bra 	$L__BB2_14;
	cvt.u64.u32 	%rd40, %r10;
	add.s64 	%rd41, %rd7, %rd40;
	add.s64 	%rd39, %rd4, %rd41;
	st.global.wb.u8 [%rd39], %r48;
$L__BB2_14:
	setp.ge.u32 	%p8, %r13, %r16;
	@%p8 bra 	$L__BB2_16;
	cvt.u64.u32 	%rd43, %r13;
	add.s64 	%rd44, %rd7, %rd43;
	add.s64 	%rd42, %rd4, %rd44;
	st.global.wb.u8 [%rd42], %r49;
$L__BB2_16:
	ret;
}
.visible .entry cudaipc_pack(
	.param .align 8 .b8 cudaipc_pack_param_0[56]
)
{
	.reg .pred 	%p<2>;
	.reg .b16 	%rs<2>;
	.reg .b32 	%r<20>;
	.reg .b64 	%rd<21>;
	ld.param.v2.u32 	{%r6, %r7}, [cudaipc_pack_param_0+40];
	ld.param.v2.u32 	{%r8, %r9}, [cudaipc_pack_param_0+48];
	ld.param.u64 	%rd5, [cudaipc_pack_param_0+32];
	ld.param.u64 	%rd4, [cudaipc_pack_param_0+24];
	ld.param.u64 	%rd3, [cudaipc_pack_param_0+16];
	ld.param.u64 	%rd2, [cudaipc_pack_param_0+8];
	ld.param.u64 	%rd1, [cudaipc_pack_param_0];
	mov.u32 	%r10, %ctaid.x;
	shl.b32 	%r11, %r10, 8;
	mov.u32 	%r12, %tid.x;
	add.s32 	%r1, %r11, %r12;
	setp.ge.u32 	%p1, %r1, %r7;
	@%p1 bra 	$L__BB3_2;
	mov.u32 	%r13, %ctaid.y;
	cvt.u64.u32 	%rd6, %r13;
	mul.lo.s64 	%rd7, %rd2, %rd6;
	div.u32 	%r14, %r1, %r9;
	div.u32 	%r15, %r14, %r8;
	cvt.u64.u32 	%rd8, %r15;
	mul.lo.s64 	%rd9, %rd3, %rd8;
	mul.lo.s32 	%r16, %r15, %r8;
	sub.s32 	%r17, %r14, %r16;
	cvt.u64.u32 	%rd10, %r17;
	mul.lo.s64 	%rd11, %rd4, %rd10;
	mul.lo.s32 	%r18, %r14, %r9;
	sub.s32 	%r19, %r1, %r18;
	cvt.u64.u32 	%rd12, %r19;
	mul.wide.u32 	%rd13, %r6, %r13;
	add.s64 	%rd14, %rd13, %rd5;
	add.s64 	%rd15, %rd7, %rd1;
	add.s64 	%rd16, %rd15, %rd9;
	add.s64 	%rd17, %rd16, %rd11;
	add.s64 	%rd18, %rd17, %rd12;
	ld.u8 	%rs1, [%rd18];
	cvt.u64.u32 	%rd19, %r1;
	add.s64 	%rd20, %rd14, %rd19;
	st.u8 	[%rd20], %rs1;
$L__BB3_2:
	ret;
}
)ptx"
