/** Spins in one compiled method until its input ends. Prints a line once that is warm. */
public class Spinner {
    static volatile boolean isDone;
    static volatile long sink;

    static long hotLoop(long seed) {
        for (int i = 0; i < 20000; i++)
            seed = seed * 6364136223846793005L + (seed >>> 29);
        return seed;
    }

    public static void main(String[] words) throws Exception {
        for (int i = 0; i < 5000; i++)
            sink = hotLoop(i);
        System.out.println(ProcessHandle.current().pid());
        Thread spinner = new Thread(() -> {
            while (!isDone)
                sink = hotLoop(sink);
        });
        spinner.start();
        System.in.read();
        isDone = true;
    }
}
