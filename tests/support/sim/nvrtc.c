/* An empty libnvrtc, which GStreamer rejects. It hides the machine's real one, which would crash
 * on the simulated driver while nvcodec tries out the compiler. */
const char cudaipc_sim_nvrtc[] = "no compiler";
