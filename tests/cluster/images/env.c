/* `env`, as a program that is linked to musl. */
#include <stdio.h>

int main(int count, char **arguments, char **environment) {
    while (*environment) puts(*environment++);
}
