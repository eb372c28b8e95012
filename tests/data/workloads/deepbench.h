// m, n, k and the two transposes
std::vector<std::tuple<int, int, int, bool, bool>> training_set = {
    std::make_tuple(96, 1200, 40, false, true),
    // std::make_tuple(1, 1, 1, false, false),
};
std::vector<std::tuple<int, int, int, bool, bool>> inference_device_set = {std::make_tuple(7, 11,
                                                                                           13, true, false)};
