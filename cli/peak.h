/* What one thread of this machine can do at best. Each takes a fraction of a second to measure. */
#ifndef TENLO_CLI_PEAK_H
#define TENLO_CLI_PEAK_H

enum { WIDEST_VECTOR = 16 };

/* In multiplications and additions, with vectors of at most so many floats. */
double peak_gflops(int lanes);
/* In reading memory; 0 if there is too little to try. */
double peak_gigabytes(void);

#endif
