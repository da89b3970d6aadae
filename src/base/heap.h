#pragma once

/*
 * Asks for huge pages for the first part of malloc's heap, which all threads then share. For a
 * short run that fills much memory, before it starts a thread.
 */
void heap_prefer_huge_pages(void);
