export const reportKey = "a key for the reports";
