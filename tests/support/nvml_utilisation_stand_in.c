/* Dask's own monitor asks the driver for this beside the memory figures. */
int nvmlDeviceGetUtilizationRates(void *device, void *rates) { return 3; /* not supported */ }
