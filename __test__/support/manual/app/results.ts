export const drawChart = async (): Promise<Uint8Array> => new Uint8Array([0x89, 0x50, 0x4e, 0x47]);
